"""The one real table that ships with the package."""

from pathlib import Path

import pandas as pd


def diabetes() -> pd.DataFrame:
    """Load the example table, of adults in the NHANES health survey of 2017-2018.

    The data are public-use files of the US CDC/NCHS. The columns `weight`, `stratum` and `psu` come
    from those files, and the others derive from the table in R. Poldrack's `nhanes` package.

    Returns:
        A data frame with a row for each person. `diagnosed` is 1 if a doctor has told the person
        that they have diabetes. `diabetes_total` is also 1 for those whose HbA1c is 6.5 or more, so
        it can serve as the true label. `weight`, `stratum` and `psu` describe the survey's design.
    """
    return pd.read_csv(Path(__file__).with_name("nhanes_diabetes.csv"))
