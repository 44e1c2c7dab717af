hot_modules += ['explain/shapley']
plain_modules += ['explain/dependence']
