hot_modules += ['data/ranks']
plain_modules += ['data/draws']
plain_modules += ['data/subsets']
