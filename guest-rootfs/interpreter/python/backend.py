"""The matplotlib backend: Agg, with a show() that sends figures to the client."""

from IPython.display import display
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from . import figures


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        display(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        figures.show_remaining()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
