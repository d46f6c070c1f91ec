"""Sentences, the terminal and the page. They read an audit's summary, and never its rows."""
