"""Published audits of real tables, which tests and benchmarks share.

References are maximum-likelihood probit fits by statsmodels: (n, gamma, its SE, the effect).
"""

import os
from pathlib import Path

FOLDER = Path(os.environ["BIASLAB_DATA"]) if os.environ.get("BIASLAB_DATA") else None
BLACK, WHITE = "Non-Hispanic Black", "Non-Hispanic White"

# name: (file, arguments of audit, the compared group, the reference values)
CASES = {
    "hmda": (
        "hmda_boston.csv",
        {
            "outcome": "deny",
            "positive": "yes",
            "group": "afam",
            "reference": "no",
            "covariates": "pirat + hirat + I((lvrat >= 0.8) & (lvrat <= 0.95)) + I(lvrat > 0.95)"
            " + chist + mhist + phist + insurance + selfemp",
        },
        "yes",
        (2380, 0.389, 0.097, 0.066),
    ),
    "compas": (
        "compas_two_years.csv",
        {
            "outcome": "score_text",
            "positive": ["Medium", "High"],
            "group": "race",
            "reference": "Caucasian",
            "where": "-30 <= days_b_screening_arrest <= 30",
            "covariates": "priors_count + two_year_recid + sex + age_cat + c_charge_degree",
        },
        "African-American",
        (6172, 0.288, 0.041, 0.085),
    ),
    "ucb": (
        "ucb_admissions.csv",
        {
            "outcome": "Admit",
            "positive": "Admitted",
            "group": "Gender",
            "reference": "Male",
            "counts": "Freq",
            "covariates": "Dept",
        },
        "Female",
        (4526, 0.059, 0.048, 0.019),
    ),
    "adult": (
        "adult.csv",
        {
            "outcome": "income",
            "positive": ">50K",
            "group": "sex",
            "reference": "Male",
            "covariates": "age + `education-num` + `hours-per-week` + `capital-gain`"
            " + `capital-loss` + race + workclass + occupation + `marital-status`",
        },
        "Female",
        (30718, -0.127, 0.029, -0.023),
    ),
    "german": (
        "german_credit.csv",
        {
            "outcome": "credit_risk",
            "positive": 1,
            "group": "age <= 25",
            "reference": False,
            "covariates": "duration + amount + installment_rate + checking + credit_history"
            " + savings + employment + purpose",
        },
        "True",
        (1000, -0.367, 0.121, -0.101),
    ),
    "ricci": (
        "ricci.csv",
        {
            "outcome": "Promoted",
            "positive": 1,
            "group": "Race",
            "reference": "White",
            "covariates": "Position",
        },
        "Non-White",
        (118, -0.780, 0.242, -0.299),
    ),
    "obesity": (
        "nhanes_obesity.csv",
        {
            "outcome": "obese_self_report",
            "group": "sex",
            "reference": "Male",
            "covariates": "age + waist_cm",
        },
        "Female",
        (4730, 0.674, 0.059, 0.099),
    ),
    "diabetes": (
        "nhanes_diabetes.csv",
        {
            "outcome": "diagnosed",
            "group": "race",
            "reference": WHITE,
            "where": f"race in ['{BLACK}', '{WHITE}']",
            "covariates": "age + bmi + sex",
        },
        BLACK,
        (2853, 0.079, 0.064, 0.016),
    ),
}
