hot_modules += ['data/ranks']
plain_modules += ['data/draws', 'data/hashes', 'data/subsets']
