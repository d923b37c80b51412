"""Tables 1-6 of A. Barzilai and K. Crammer, "Convex multi-task learning by clustering" (2015)."""

# Tables 3-5: accuracy in percent, of these methods in turn.
METHODS = ("GO-MTL", "SHAMO", "ITL", "STL", "MT-SVM", "MT-LR")
TWO_THRESHOLDS = {
    "books": (75.3, 72.9, 75.3, 65.9, 75.3, 77.6),
    "shoes": (75.5, 72.4, 74.5, 63.3, 76.3, 77.1),
    "software": (77.9, 76.0, 75.0, 62.5, 75.0, 76.0),
    "sports": (75.8, 73.2, 75.3, 65.4, 77.3, 76.3),
    "toys": (76.0, 80.7, 75.8, 68.0, 75.0, 75.5),
    "videos": (74.7, 72.7, 75.0, 59.6, 75.5, 75.8),
}
FOUR_THRESHOLDS = {
    "books": (71.5, 72.3, 70.0, 65.6, 71.9, 72.7),
    "shoes": (76.5, 71.5, 72.3, 64.8, 74.4, 76.9),
    "software": (71.0, 70.0, 69.6, 66.0, 74.2, 74.2),
    "sports": (75.2, 73.8, 72.7, 64.8, 74.2, 75.2),
    "toys": (75.6, 71.5, 74.8, 64.6, 74.8, 74.8),
    "videos": (71.0, 71.3, 69.2, 59.6, 74.2, 72.9),
}
SEVERAL_DOMAINS = {
    "pair": (72.6, 73.5, 71.2, 66.0, 75.7, 75.4),
    "medium": (78.4, 70.7, 70.7, 67.5, 76.7, 76.7),
    "large": (79.4, 74.8, 71.9, 69.9, 77.0, 79.5),
}

# Table 6: domains, splits, thresholds, tasks, training rows and test rows.
SIZES = {
    "Table 3": (1, 6, 2, 12, 384, 384),
    "Table 4": (1, 3, 4, 12, 240, 480),
    "pair": (2, 3, 4, 24, 480, 960),
    "medium": (6, 3, 4, 72, 1440, 2880),
    "large": (12, 3, 4, 144, 2880, 5760),
}

# Section 6: typical entries of E for the 30 tasks, by pair of thresholds, lowest first.
BLOCKS = {(0, 1): 0.75, (1, 2): 0.68, (0, 2): 0.02}

# Tables 1 and 2, in our spelling of terms: lower case, with a space inside a bigram.
WORDS_192 = {
    "f1 (+)": "best, love, great, the best, !, excellent, i love, perfect, awesome, you not",
    "f1 (-)": "not, good, better, disappointed, ?, bad, no, !-, dots, pretty",
    "f2 (+)": "great, good, love, very, nice, well, best, more, works, perfect",
    "f2 (-)": "?, neg_buy, !-, neg_!, neg_even, waste, do not, junk, worst, bad",
}
WORDS_30 = {
    "f1 (+)": "great, comfortable, !, they are, love, wear, well, good, very comfortable, best",
    "f1 (-)": "not, disappointed, back, of the, #, uncomfortable, on the, ordered, they were, "
    "neg_buy",
    "f2 (+)": "not, very, shoe, shoes, size, good, like, #, great, comfortable",
}
