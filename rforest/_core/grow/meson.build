hot_modules += ['grow/builder']
plain_modules += ['grow/filling']
