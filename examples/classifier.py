"""python examples/classifier.py results/tissue/dataset answers.csv"""

import sys

import datasets
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier


def features(rows):
    """The middle of each picture, in 8 x 8 pixels."""
    middle = (384, 384, 640, 640)
    return [np.ravel([image.convert("RGB").resize((8, 8), box=middle) for image in row["images"]]) for row in rows]


folder, answers = sys.argv[1:]
data = datasets.load_dataset(folder).filter(lambda task: task == "split-binary", input_columns="task")
classifier = RandomForestClassifier(random_state=0).fit(features(data["train"]), list(data["train"]["answer"]))
test = data["test"].remove_columns("images").to_pandas()
test["reply"] = classifier.predict(features(data["test"]))
print((test.reply == test.answer).groupby(test.dataset).mean())
pd.DataFrame(test, columns=["id", "reply"]).to_csv(answers, index=False)
