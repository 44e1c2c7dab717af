plain_modules += ['tree/layout', 'tree/topology']
