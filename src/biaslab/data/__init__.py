"""The one real table that ships with the package."""

from pathlib import Path

import pandas as pd


def diabetes() -> pd.DataFrame:
    """Adults in NHANES 2017-2018 (CDC/NCHS; US public-use data).

    `diagnosed` is what a doctor told the person. `diabetes_total` adds those whose HbA1c is 6.5
    or more. `weight`, `stratum` and `psu` are the survey's design, from the CDC's files. The other
    columns derive from the table in R. Poldrack's `nhanes` package.
    """
    return pd.read_csv(Path(__file__).with_name("nhanes_diabetes.csv"))
