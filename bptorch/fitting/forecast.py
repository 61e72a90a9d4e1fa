"""A forecast is fitted in two steps: a linear part, and then networks on its residuals."""

from dataclasses import replace

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.record import FitRecord
from bptorch.errors import InputError
from bptorch.evaluation.scores import finite
from bptorch.fitting.interface import Fit
from bptorch.forecast.corrections import EveryStep, LastStep
from bptorch.settings import FitSettings, or_plain


class ForecastResiduals:
    """The linear part's residuals as an ordinary ``dataset``, with the ``settings`` to fit them."""

    def __init__(self, series: Dataset, settings: FitSettings) -> None:
        assert series.window
        if or_plain(settings.model.ramps, "ramps"):
            raise InputError(
                "ramps_in_forecast", "model.ramps is not for forecasts.", overrides=[{"model.ramps": "auto"}]
            )
        every_step = series.window.every_step
        self._truth = series.targets.iloc[series.rows("train")]
        self._linear = linear = (EveryStep if every_step else LastStep)(series, settings)
        self.dataset = replace(
            Dataset.of(linear.inputs, linear.targets, "regression"),
            dates=series.dates,
            units=series.units,
            times=np.arange(len(linear.inputs)),
            residual=True,
        )
        # The series' outliers and log scale are already handled, and its intervals come from rolling origins.
        model = replace(
            settings.model, guard=False, log=False, calibrate=False, blend=settings.model.blend and every_step
        )
        self.settings = replace(settings, model=model)

    def finish(self, record: FitRecord) -> FitRecord:
        """Turn the record of the networks into the record of the whole forecast."""
        forecast = self._linear.forecast
        truth = self._truth
        model, validation = forecast(record.model, record.validation)
        error = None
        if validation is not None:
            relative = np.square((truth - validation) / truth.std()).stack().mean() ** 0.5
            error = finite(relative * (truth.iloc[:, 0].std() if truth.shape[1] == 1 else 1))
        return replace(
            record,
            model=model,
            validation=validation,
            validation_error=error,
            sensitivity=None,
            unseen_rows=0,  # the linear part has seen them all
            snapshots=[
                snapshot._replace(model=forecast(snapshot.model, None)[0].at_horizon)
                for snapshot in record.snapshots
            ],
            teacher=record.teacher and forecast(record.teacher, record.validation)[0],
        )


def fit_forecast(fit_rows: Fit, series: Dataset, settings: FitSettings, context: Context) -> FitRecord:
    residuals = ForecastResiduals(series, settings)
    return residuals.finish(fit_rows(residuals.dataset, residuals.settings, context))
