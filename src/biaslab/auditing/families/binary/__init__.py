"""A yes-or-no outcome, whose recorded labels may be wrong."""
