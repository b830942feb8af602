"""The one `Family` type: a density's calls, with parameters by keyword on their natural scale."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from symlik.contract import FamilyCode

if TYPE_CHECKING:
    from symlik.distribution.bound import Distribution


class Family:
    """A parametric distribution. Parameters and known values go by keyword, and broadcast as in NumPy.

    >>> from symlik.generated import exponential
    >>> exponential.family.parameters
    ('rate',)
    """

    def __init__(self, code: FamilyCode) -> None:
        self.code = code
        self.name = code.name
        self.parameters = tuple(parameter.name for parameter in code.parameters)
        self.guess: Callable[..., Any] | None = None  # a user's function from the response to starting values

    def __repr__(self) -> str:
        code = self.code
        arguments = [f"{p.name} in {p.domain} by {p.link}" for p in code.parameters]
        arguments += [f"{name} known" for name in code.known]
        return f"<Family {self.name} on {code.response}: {', '.join(arguments)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Family, (self.code,)

    def __deepcopy__(self, memo: Any) -> "Family":
        # A generated module hands this on too, so that scikit-learn can clone an estimator that holds one.
        return self

    def _at(self, values: dict[str, ArrayLike]) -> "Distribution":
        from symlik.distribution.bound import bind

        return bind(self.code, values)

    def nll(self, y: ArrayLike, /, **values: ArrayLike) -> Any:
        """Minus the log density of each observation, with all its constants; `inf` outside the support.

        >>> from symlik.generated import exponential
        >>> exponential.nll([2.0, -1.0], rate=1)
        array([ 2., inf])
        """
        return self._at(values).nll(y)

    def score(self, y: ArrayLike, /, **values: ArrayLike) -> Any:
        """The gradient of each observation's log density in the k parameters, of shape (n, k).

        >>> from symlik.generated import bernoulli
        >>> bernoulli.score([0, 1], p=0.5).ravel().round(9)
        array([-2.,  2.])
        """
        return self._at(values).score(y)

    def hessian(self, y: ArrayLike, /, **values: ArrayLike) -> Any:
        """The Hessian of each observation's nll (its observed information), of shape (n, k, k).

        >>> from symlik.generated import exponential
        >>> exponential.hessian([1.0], rate=2).round(9)
        array([[[0.25]]])
        """
        return self._at(values).hessian(y)

    def fisher(self, /, **values: ArrayLike) -> Any:
        """The expected information of one observation, of shape (k, k) for scalar parameters.

        >>> from symlik.generated import bernoulli
        >>> bernoulli.fisher(p=0.5).round(9)
        array([[4.]])
        """
        return self._at(values).fisher()

    def cdf(self, y: ArrayLike, /, **values: ArrayLike) -> Any:
        """P(Y <= y).

        >>> from symlik.generated import binomial
        >>> binomial.cdf([0, 1, 2], p=0.5, n=2).round(9)
        array([0.25, 0.75, 1.  ])
        """
        return self._at(values).cdf(y)

    def sf(self, y: ArrayLike, /, **values: ArrayLike) -> Any:
        """P(Y > y), with its relative accuracy kept far into the tail.

        >>> from symlik.generated import normal
        >>> print(f"{normal.sf(30, mu=0, sigma=1):.6e}")
        4.906714e-198
        """
        return self._at(values).sf(y)

    def quantile(self, q: ArrayLike, /, **values: ArrayLike) -> Any:
        """The least y with P(Y <= y) >= q. At 0 and 1 it gives the ends of the support.

        >>> from symlik.generated import poisson
        >>> poisson.quantile([0.05, 0.5, 0.95], mu=4)
        array([1., 4., 8.])
        """
        return self._at(values).quantile(q)

    def sample(self, size: int | tuple[int, ...] | None = None, /, rng: Any = None, **values: ArrayLike) -> Any:
        """Random draws of shape `size`. `rng` is a NumPy generator or a seed.

        >>> from symlik.generated import gamma
        >>> gamma.sample(5, rng=1, mu=3, shape=2).shape
        (5,)
        """
        if size is None and "size" not in (*self.parameters, *self.code.known):
            size = values.pop("size", None)  # type: ignore[assignment]
        return self._at(values).sample(size, rng)

    def mean(self, /, **values: ArrayLike) -> Any:
        """The expected value: infinite if one tail is too heavy for it, NaN if both are.

        >>> from symlik.generated import weibull
        >>> print(weibull.mean(scale=1, shape=0.5).round(9))
        2.0
        """
        return self._at(values).mean()

    def variance(self, /, **values: ArrayLike) -> Any:
        """The variance: infinite if a tail is too heavy for it, NaN if there is no mean.

        >>> from symlik.generated import student_t
        >>> student_t.variance(mu=0, sigma=1, nu=[2, 3]).round(9)
        array([inf,  3.])
        """
        return self._at(values).variance()

    def derive(self) -> Any:
        """The symbolic nll, score, Hessian, expected information and closed-form estimates.

        >>> from symlik.generated import exponential
        >>> exponential.derive().fisher
        Matrix([[rate**(-2)]])
        """
        from symlik.loader import derivation

        return derivation(self.code)

    def fit(self, response: Any, /, data: Any = None, **options: Any) -> Any:
        """Fit by maximum likelihood: the same as `symlik.fit(family, ...)`.

        >>> from symlik.generated import exponential
        >>> exponential.fit([1.0, 2.0, 3.0]).params.round(3).to_dict()
        {'rate': 0.5}
        """
        from symlik.fitting import fit

        return fit(self, response, data, **options)

    def fit_many(self, response: Any, /, data: Any = None, **options: Any) -> Any:
        """Fit each row of a matrix or each group of a frame: the same as `symlik.fit_many(family, ...)`.

        >>> from symlik.generated import exponential
        >>> exponential.fit_many([[1.0, 3.0], [2.0, 6.0]]).params["rate"].round(3).tolist()
        [0.5, 0.25]
        """
        from symlik.batching import fit_many

        return fit_many(self, response, data, **options)
