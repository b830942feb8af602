"""Lay a model and its rows out as the records of plan.py."""

from typing import Any

import numpy as np

from symlik.model import blocks, passes, products
from symlik.model.plan import MODEL, PART, SPAN
from symlik.model.structure import Basis, Column, Model, Predictor, Rows
from symlik.numerics.kernel import ROW
from symlik.numerics.memory import Packer, address_of

_CONSTANTS = np.repeat([1.0, 0.0], ROW)
_ONES = address_of(_CONSTANTS)
_MODEL, _PART = Packer(MODEL), Packer(PART)


class Plan:
    """The records for one model on one set of rows. It keeps alive all that they point to."""

    def __init__(self, model: Model, basis: Basis, rows: Rows, stiffness: float = 0, given: Any = ()) -> None:
        self._model, self._rows, self._alive = model, rows, [basis.centres, rows, given]
        code, k = model.code, len(model.predictors)
        data = ["y", *(f"known:{name}" for name in code.known)]
        self.varies = [_varies(predictor, rows) for predictor in model.predictors]
        self.eta, self.terms = len(data) * SPAN, (len(data) + k) * SPAN
        outputs = max(code.density.outputs + 1, code.statistics.outputs if code.statistics else 0)
        self.size = self.terms + outputs * SPAN  # of a workspace, in bytes
        self._fields: dict[str, Any] = {
            "k": k, "p": model.p, "d": model.d, "data": len(data), "eta": self.eta, "terms": self.terms,
            "columns": self._columns([Column(key) for key in data]),
            "weight": self._columns([Column("weight")]) if "weight" in rows else 0,
            "weight_row": self._claim(1), "spare_rows": self._claim(4), "slot_counts": self._claim(1),
            "ones": _ONES, "zeros": _ONES + SPAN,
            "predict": blocks.predict.address, "products": products.products.address,
        }  # fmt: skip
        self.parts = [self._part(a, predictor) for a, predictor in enumerate(model.predictors)]
        if len(given):
            self._fields["given"] = self._table([(address_of(row), row.strides[0], 0, 0, 0) for row in given])
        if stiffness:
            self._fields |= {"stiffness": stiffness, "barrier": passes.barrier.address}
        if model.kinds:
            self._fields |= {"bounds": self._columns([Column("upper"), Column("entry")]), "bounds_rows": self._claim(2)}
        self._records = np.empty(MODEL.itemsize + k * PART.itemsize, dtype=np.uint8)
        self.address = address_of(self._records)
        self._fields["parts"] = self.address + MODEL.itemsize
        self._has_kernel = False
        _MODEL.write(self._records, 0, self._fields)
        self.rebase(basis)

    def with_kernel(self) -> "Plan":
        """Bring in the family's kernel, which predictions and summaries of the data do without."""
        if not self._has_kernel:
            code, varies = self._model.code, (True,) * self._fields["data"] + tuple(self.varies)
            if self._model.kinds:
                from symlik.distribution.censoring import CensoredRows

                censored = CensoredRows(code, varies, kinds=set(self._model.kinds))
                self._alive.append(censored)
                scratch = self._claim(-(-censored.scratch // ROW))
                self._fields |= {"censoring": censored.address, "context": censored.context, "scratch": scratch}
            else:
                self._fields["density"] = code.density.routine(varies).address
            _MODEL.write(self._records, 0, self._fields)
            self._has_kernel = True
        return self

    def rebase(self, basis: Basis) -> None:
        """Point the records at a basis."""
        self._alive.append((basis.centres, *basis.transforms.values()))
        centres = address_of(basis.centres)
        for a, part in enumerate(self.parts):
            dense = self._model.dense_ranges[a]
            first = basis.anchors[a][0].start if a in basis.anchors else -1
            part["centres"], part["anchor"] = centres + 8 * dense.start, first - dense.start if first in dense else -1
            part["transform"] = address_of(basis.transforms[a]) if a in basis.transforms else 0
            _PART.write(self._records, MODEL.itemsize + a * PART.itemsize, part)

    def column(self, key: str) -> int:
        """The address of a COLUMN record for one array of the rows."""
        return self._columns([Column(key)])

    def _claim(self, rows: int) -> int:
        start = self.size
        self.size += rows * SPAN
        return start

    def _table(self, records: Any) -> int:
        table = np.array(records, dtype=np.int64)
        self._alive.append(table)
        return address_of(table)

    def _column(self, column: Column) -> tuple[int, ...]:
        lookup = (0, 0)
        if column.codes is not None and column.table is not None:
            lookup = (address_of(self._rows[column.codes]), address_of(column.table))
        if column.values is None:
            return (_ONES, 0, 0, *lookup)
        values = self._rows[column.values]
        fit_stride, stride = (0, 0, *values.strides)[-2:]
        return (address_of(values), stride, fit_stride, *lookup)

    def _columns(self, columns: Any) -> int:
        return self._table([self._column(column) for column in columns])

    def _part(self, a: int, predictor: Predictor) -> dict[str, Any]:
        reach = self._model.code.parameters[a].predictors
        part = {
            "varies": self.varies[a], "constant": predictor.constant, "low": reach.low, "high": reach.high,
            "coefficient": self._model.dense_ranges[a].start, "dense": predictor.dense,
            "rows": 0 if predictor.constant else self._claim(predictor.dense),
            "offset": self._columns([Column(predictor.offset)]) if predictor.offset else 0,
        }  # fmt: skip
        if predictor.matrix:
            matrix = self._rows[predictor.matrix]
            part |= {"matrix": address_of(matrix), "row_stride": matrix.strides[0], "column_stride": matrix.strides[1]}
        if predictor.columns and not predictor.curve:
            part |= {"columns": self._columns(predictor.columns), "column_count": len(predictor.columns)}
        if predictor.slots or predictor.sparse:
            part |= self._slots(a, predictor)
        if predictor.curve:
            part |= self._curve(a, predictor, part)
        return part

    def _slots(self, a: int, predictor: Predictor) -> dict[str, int]:
        from symlik.model import slots

        self._fields["slot_products"] = slots.slot_products.address
        if not predictor.curve:
            self._fields["pack_slots"] = slots.pack_slots.address
        if predictor.sparse:
            matrix = self._rows[predictor.sparse]
            starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
            self._alive += [starts, indices]
            return {
                "slot_rows": self._claim(2 * int(np.diff(starts).max(initial=0))),
                "slot_coefficient": self._model.slot_ranges[a, 0].start,
                "sparse_starts": address_of(starts),
                "sparse_indices": address_of(indices),
                "sparse_values": address_of(matrix.data),
            }
        records = []
        for s, slot in enumerate(predictor.slots):
            lookup = self._column(Column(None, slot.codes, slot.table))[3:]
            records += [self._column(Column(slot.values)), (self._model.slot_ranges[a, s].start, 0, 0, *lookup)]
        count = len(predictor.slots)
        return {"slots": count, "slot_rows": self._claim(2 * count), "slot_columns": self._table(records)}

    def _curve(self, a: int, predictor: Predictor, part: dict[str, Any]) -> dict[str, int]:
        from symlik.model import curves

        curve, dense = predictor.curve, self._model.dense_ranges[a]
        assert curve is not None
        self._fields |= {"pack_curve": curves.pack_curve.address, "curve_products": curves.curve_products.address}
        coefficients = [
            (span.start, part["rows"] + (span.start - dense.start) * SPAN, 0)
            if s is None
            else (span.start, part["slot_rows"] + (2 * s + 1) * SPAN, address_of(self._rows[predictor.slots[s].codes]))
            for s, span in zip(predictor.groups, self._model.curve_ranges(a), strict=True)
        ]
        varies = (True,) * len(curve.columns) + tuple(s is not None for s in predictor.groups)
        return {
            "curve": curve.curve.routine(varies).address,
            "curve_block": self._claim(curve.curve.inputs + curve.curve.outputs),
            "curve_columns": self._columns(predictor.columns),
            "curve_column_count": len(curve.columns),
            "curve_coefficients": self._table(coefficients),
            "curve_size": len(coefficients),
            "curve_pairs": self._table(curve.pairs),
            "curve_pair_count": len(curve.pairs),
        }


def _varies(predictor: Predictor, rows: Rows) -> bool:
    if predictor.names and not predictor.constant:
        return True
    return predictor.offset is not None and bool(rows[predictor.offset].ndim)
