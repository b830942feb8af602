"""Distribution functions of any family: closed forms where generated, quadrature otherwise."""
