plain_modules += ['reduce/neighbours', 'reduce/quantiles', 'reduce/sample_lists']
hot_modules += ['reduce/nearest']
plain_modules += ['reduce/concordance', 'reduce/hazards']
