"""Each row's chance of being a true case, from whatever is known about wrong labels."""
