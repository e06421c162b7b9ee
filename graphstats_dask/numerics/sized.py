"""Records that tell their size, as arrays do."""

from pickle import PickleBuffer

import cloudpickle


class Sized:
    """The base of a class that holds large arrays and is the result of a task.

    Dask decides by a result's size whether to copy it to another worker, and what to move to disk.
    It would take a class that it does not know for a few bytes.

    Examples
    --------
    >>> import sys
    >>> import numpy as np
    >>> record = Sized()
    >>> record.matrix = record.the_same_matrix = np.ones((1000, 1000))
    >>> round(sys.getsizeof(record) / 1e6, 1)
    8.0
    """

    def __sizeof__(self) -> int:
        """Return the bytes that it takes to send this. Its arrays are counted, and not copied."""
        arrays: list[PickleBuffer] = []
        rest = cloudpickle.dumps(self, protocol=5, buffer_callback=arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)
