"""Let an estimator take skorch's settings under skorch's own names."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from . import _training
from ._dawid_skene import DawidSkene
from ._storage import Versioned


class NetParamsEstimator(Versioned, BaseEstimator):
    """Routes nested names to `net_params`, `final_params` and `dawid_skene`."""

    net_params: dict[str, Any] | None
    dawid_skene: DawidSkene | None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include those of `dawid_skene` and the settings in
            `net_params`, under the names that `set_params` takes.

        Returns
        -------
        dict
            The values by name.
        """
        params = super().get_params(deep=deep)
        if deep and isinstance(self.net_params, dict):
            return self.net_params | params
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, skorch settings included.

        Parameters
        ----------
        **params
            The estimator's parameters; `dawid_skene__*`, also when `dawid_skene`
            is None; `final_params__*`; and skorch settings such as
            `module__hidden`, which are stored in `net_params`.

        Returns
        -------
        self : WAUMAggregator
            The estimator.
        """
        nested = {
            name: params.pop(name)
            for name in list(params)
            if "__" in name or _training.is_skorch_setting(name)
        }
        super().set_params(**params)
        # The dicts are replaced, not updated: they may be shared with a grid.
        for name, value in nested.items():
            owner, _, key = name.partition("__")
            if _training.is_skorch_setting(name):
                self.net_params = {**(self.net_params or {}), name: value}
            elif owner in ("net_params", "final_params"):
                setattr(self, owner, {**(getattr(self, owner) or {}), key: value})
            else:
                if owner == "dawid_skene" and self.dawid_skene is None:
                    self.dawid_skene = DawidSkene()
                super().set_params(**{name: value})
        return self

    def __getstate__(self) -> dict[str, Any]:
        # A module that the user put on a GPU must not tie the pickle to one.
        return _training.on_cpu(super().__getstate__())
