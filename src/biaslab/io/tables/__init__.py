"""The one reader of users' tables, shared by `fit` and `audit`."""
