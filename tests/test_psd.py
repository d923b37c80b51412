"""The psd part of a matrix, by each of the ways that it is found."""

import numpy as np
import pytest

from mtlcvx.linalg.psd import SMALL, LinearisedPart, psd_part


@pytest.mark.parametrize("side", [5, SMALL + 1])
@pytest.mark.parametrize("share", [0.0, 0.05, 0.2, 0.8, 0.95, 1.0])
@pytest.mark.parametrize("negative_size", [0.1, 1e8])
def test_the_part_keeps_the_positive_eigenvalues_and_is_psd(side, share, negative_size):
    rng = np.random.default_rng(0)
    Q = np.linalg.qr(rng.normal(size=(side, side)))[0]
    values = rng.uniform(0.5, 1, side) * np.where(np.arange(side) < share * side, 1, -negative_size)
    Y = (Q * values) @ Q.T
    given, part = Y.copy(), psd_part(Y)
    np.testing.assert_allclose(part, (Q * values.clip(0)) @ Q.T, atol=1e-13 * max(negative_size, 1))
    assert np.linalg.eigvalsh(part)[0] > -1e-14
    assert np.array_equal(part, part.T)
    assert np.array_equal(Y, given)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_repeated_eigenvalues_and_equal_blocks(sign, unit):
    block = np.full((30, 30), 1 / 30)
    clusters = np.kron(np.eye(5), block)
    Y = sign * (2 * clusters - np.eye(150))
    expected = clusters if sign > 0 else np.eye(150) - clusters
    np.testing.assert_allclose(psd_part(unit * Y) / unit, expected, atol=1e-13)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("n_positive", [0, 3, 17, 20])
def test_the_linearised_part_is_right_to_first_order(n_positive, tied):
    rng = np.random.default_rng(0)
    Q = np.linalg.qr(rng.normal(size=(20, 20)))[0]
    Y = (Q * rng.uniform(0.5, 2, 20) * np.where(np.arange(20) < n_positive, 1, -1)) @ Q.T
    basis = np.kron(np.eye(10), np.full((2, 1), 0.5**0.5)) if tied else None
    part, noise = LinearisedPart(Y, basis), 1e-6 * rng.normal(size=Y.shape)
    np.testing.assert_allclose(part.exact, psd_part(Y, basis), rtol=0, atol=1e-13)
    Z = Y + noise + noise.T
    np.testing.assert_allclose(part(Z), psd_part(Z, basis), rtol=0, atol=1e-9)
