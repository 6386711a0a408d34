"""Write the wine data that scikit-learn ships (178 wines of three cultivars) to the CSV file given."""

import sys
from pathlib import Path

from sklearn.datasets import load_wine

wine = load_wine(as_frame=True)
path = Path(sys.argv[1])
path.parent.mkdir(parents=True, exist_ok=True)
wine.data.assign(cultivar=wine.target_names[wine.target]).to_csv(path, index=False)
