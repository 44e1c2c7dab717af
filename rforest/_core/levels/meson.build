plain_modules += ['levels/rows', 'levels/keys', 'levels/splits']
