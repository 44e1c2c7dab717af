plain_modules += ['reduce/neighbours', 'reduce/quantiles']
