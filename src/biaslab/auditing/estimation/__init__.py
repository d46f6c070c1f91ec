"""From the analysed people to draws, plain figures and conclusions."""
