from scipy.spatial import KDTree

from connectomebench.public import Answerer, Question, Reply


class Touching(Answerer):
    """For split-binary: joins two segments whenever they nearly touch."""

    reads_prompts = False
    max_gap_nm: float = 20  # A key of its [[solvers]] entry.

    def answer(self, question: Question) -> Reply:
        blue, orange = question.options[0].meshes()
        gap_nm = KDTree(blue.vertices_nm).query(orange.vertices_nm)[0].min()
        return Reply.answering("1" if gap_nm <= self.max_gap_nm else "-1")
