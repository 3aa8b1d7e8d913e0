def edit_distance(one: str, other: str) -> int:
    """The fewest insertions, deletions and substitutions that turn one text into the other."""
    table = {}
    for i in range(len(one) + 1):
        for j in range(len(other) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            else:
                substitution = table[i - 1, j - 1] + (one[i - 1] != other[j - 1])
                table[i, j] = min([table[i - 1, j] + 1, table[i, j - 1] + 1, substitution])
    return table[len(one), len(other)]
