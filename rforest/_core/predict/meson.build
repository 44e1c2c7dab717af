hot_modules += ['predict/walk']
plain_modules += ['predict/tops']
