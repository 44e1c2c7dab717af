plain_modules += ['base/cpu']
