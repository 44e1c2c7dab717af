plain_modules += ['reduce/neighbours', 'reduce/quantiles', 'reduce/sample_lists']
