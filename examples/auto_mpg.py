"""Auto MPG: a forest beats a tree, tunes itself, and says which columns it leans on."""

import cars
import common
from sklearn.base import BaseEstimator
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import rforest
from rforest.model_selection import OutOfBagSearch

options = common.parser(__doc__, cars.SOURCE).parse_args()
X, y = cars.load(options.data, options.decimal)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=1)


def report(name: str, model: BaseEstimator) -> None:
    print(f"{name}: RMSE {root_mean_squared_error(y_test, model.predict(X_test)):.2f}")


tree = rforest.DecisionTreeRegressor(max_depth=4, min_samples_leaf=0.14, random_state=1)
report("One tree", tree.fit(X_train, y_train))
common.save(rforest.plot.tree(tree).figure, options.out, "auto_mpg_tree")

forest = rforest.RandomForestRegressor(n_estimators=400, min_samples_leaf=0.12, random_state=1)
report("Forest, mean of the trees", forest.fit(X_train, y_train))
report("Forest, median of the trees", forest.set_params(aggregation="median"))

search = OutOfBagSearch(rforest.RandomForestRegressor(n_estimators=400, random_state=1))
report("Forest, tuned out of bag", search.fit(X_train, y_train))
print(f"Chosen: {search.best_params_}")

ranked = sorted(zip(forest.feature_importances_, X.columns, strict=True), reverse=True)
print("Importances:", ", ".join(f"{name} {share:.2f}" for share, name in ranked))
common.save(rforest.plot.importances(forest).figure, options.out, "auto_mpg")
