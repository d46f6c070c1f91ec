"""From a table and a question to the people who are analysed."""
