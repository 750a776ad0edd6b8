def tall_grid(out: u8[rows, columns], rows: index, columns: index):
    """Over 65,535 blocks in y take several launches."""
    for row in grid(rows):
        for column in grid(columns):
            for t in threads(1):
                out[row, column] += u8(row % 251 + column + t)
