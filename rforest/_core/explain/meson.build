hot_modules += []
