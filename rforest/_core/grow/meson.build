hot_modules += ['grow/builder']
