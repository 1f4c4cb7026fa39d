"""An area of interest: the polygons to which a scene is cut."""

from pathlib import Path

import numpy as np
import shapely
from rasterio.features import geometry_mask
from rasterio.transform import Affine
from rasterio.windows import Window

from tuner._common.arrays import Floats, Mask
from tuner._common.errors import InputError
from tuner._common.limits import MOST_VERTICES, check_limit
from tuner.geo.io.gdal import anywhere
from tuner.geo.io.grid import Grid, extent_text, is_located
from tuner.geo.io.vectors import AS_THE_SCENE, in_pixels, read_vectors

STEPS = 200  # along the area's longer side, so that a long edge bends in another CRS as it should


class OffTheScene(InputError):
    pass


class Outline:
    """The polygons as their file has them."""

    def __init__(self, path: Path) -> None:
        self.path, self._vectors = path, read_vectors(path, "", None)
        xy = shapely.get_coordinates(shapes := self._vectors.shapes)
        check_limit(len(xy), MOST_VERTICES, f"{path} has {{}} vertices", "Simplify its polygons.")
        if not np.isfinite(xy).all():
            raise InputError(f"{path} has a coordinate that is no number. Save it again.")
        shapes = shapes[shapely.area(shapes) != 0]
        if not len(shapes := shapes[shapely.get_dimensions(shapes) == 2]):
            raise InputError(f"{path} holds no polygon. An area of interest needs one.")
        self._bounds = shapely.total_bounds(shapes)
        self._shapes = shapely.segmentize(shapes, max(self._bounds[2:] - self._bounds[:2]) / STEPS)

    def on(self, grid: Grid) -> shapely.Geometry:
        """What lies on the grid, in its columns and rows."""
        if (
            self._vectors.lacks_crs
            and self._vectors.crs is not AS_THE_SCENE
            and is_located(grid.crs)
        ):
            raise InputError(f"{self.path} has no CRS. Save the area of interest with one.")
        placed = in_pixels(self._shapes, self._vectors.crs_on(grid), grid)
        return shapely.union_all(shapely.clip_by_rect(placed, 0, 0, grid.width, grid.height))

    def off(self, grid: Grid) -> OffTheScene:
        return OffTheScene(
            f"The area of interest {self.path} lies outside the scene: it covers "
            f"{extent_text(self._bounds, self._vectors.crs_on(grid))}, and the scene {grid.extent}."
        )


class Area:
    """It holds the pixels whose centres lie in the polygons."""

    def __init__(self, outline: Outline, grid: Grid) -> None:
        self.path, shape = outline.path, outline.on(grid)
        if shape.is_empty:
            raise outline.off(grid)
        left, top, right, bottom = (int(np.floor(edge + 0.5)) for edge in shape.bounds)
        if left == right or top == bottom:
            raise InputError(f"{self.path} is too small to hold a pixel of the scene. Widen it.")
        self.window = Window(left, top, right - left, bottom - top)
        self._shape = shapely.transform(shape, lambda xy: xy - (left, top))

    def holds(self, places: Floats) -> Mask:
        """`places` are (point, column and row) within `window`, as the windows below are."""
        return np.asarray(shapely.contains_xy(self._shape, places))

    def inside(self, window: Window) -> Mask:
        (top, bottom), (left, right) = window.toranges()
        part = shapely.clip_by_rect(self._shape, left - 1, top - 1, right + 1, bottom + 1)
        size = window.height, window.width
        if part.is_empty:
            return np.zeros(size, bool)
        with anywhere():
            return np.asarray(
                geometry_mask([part], size, Affine.translation(left, top), invert=True)
            )
