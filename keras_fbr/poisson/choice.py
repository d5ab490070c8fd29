MAX_MATRIX_SIDE = 4096


def choose_method(axes, channels, portable):
    return "matrix" if all(a.known and a.size <= 140 for a in axes) else "fft"
