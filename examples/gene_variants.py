"""Gene variants in nine classes: columns of text, a search out of bag, and calibration."""

import common
import matplotlib.pyplot as plt
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import ConfusionMatrixDisplay, log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

import rforest
from rforest.model_selection import OutOfBagSearch

NAMES = ["gene", "variation"]
SOURCE = "training_variants, from https://www.kaggle.com/c/msk-redefining-cancer-treatment/data"

parser = common.parser(__doc__, SOURCE)
parser.add_argument("text", nargs="?", type=common.existing_file, help="training_text, from there")
options = parser.parse_args()
if not options.data:
    raise SystemExit(f"This data needs a Kaggle account. Pass the path of {SOURCE}")

frame = common.read_table(options.data, options.decimal, ["id", "gene", "variation", "class"])
common.require_numbers(frame[["id", "class"]])
common.require_values(frame[["id", "class"]])
if options.text:
    # After its header, each line is "ID||text".
    lines = [line.partition("||") for line in options.text.read_text("utf-8").split("\n")[1:]]
    texts = {int(identifier): text for identifier, bars, text in lines if bars}
    if unknown := sorted(set(frame["id"]) - set(texts)):
        raise SystemExit(f"{options.text} has no line 'ID||text' for the IDs {unknown[:5]}.")
    frame["text"] = frame["id"].map(texts)

train, test = train_test_split(frame, test_size=0.2, stratify=frame["class"], random_state=0)
y_train, y_test = train["class"].astype(int), test["class"].astype(int)
X_train, X_test = train[NAMES], test[NAMES]
if options.text:
    # Words make a sparse matrix, which cannot hold categories.
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), NAMES),
        (TfidfVectorizer(min_df=3, stop_words="english"), "text"),
        sparse_threshold=1,
    )
    X_train, X_test = encoder.fit_transform(train), encoder.transform(test)
print(f"{X_train.shape[0]} training rows, {X_train.shape[1]} columns")

search = OutOfBagSearch(
    rforest.RandomForestClassifier(n_jobs=-1, random_state=0),
    {"n_estimators": [100, 500], "max_depth": [5, 10, 50, 200]},
    scoring="neg_log_loss",
).fit(X_train, y_train)
print(f"Best by log loss: {search.best_params_}")

calibrated = clone(search.best_estimator_).set_params(calibration="sigmoid").fit(X_train, y_train)
for name, model in ("Forest", search.best_estimator_), ("Calibrated", calibrated):
    loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    print(f"{name}: log loss {loss:.3f}, error {1 - model.score(X_test, y_test):.1%}")

figure, panels = plt.subplots(1, 3, figsize=(14, 5), layout="constrained")
matrices = {
    "Confusion": None,
    "Precision: columns add to 1": "pred",
    "Recall: rows add to 1": "true",
}
for (title, normalize), ax in zip(matrices.items(), panels, strict=True):
    ConfusionMatrixDisplay.from_predictions(
        y_test,
        calibrated.predict(X_test),
        normalize=normalize,
        values_format=".2f" if normalize else "d",
        cmap="Blues",
        colorbar=False,
        text_kw={"size": 8},
        ax=ax,
    )
    ax.set_title(title)
common.save(figure, options.out, "gene_variants")
