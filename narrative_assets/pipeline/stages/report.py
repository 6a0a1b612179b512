"""Writes the corpus report."""

from narrative_assets.pipeline.stage import Markdown, Stage, StageContext
from narrative_assets.viewer.charts import markdown_image
from narrative_assets.viewer.report import write_report


def _run(context: StageContext) -> int:
    report = write_report(context.store)
    charts = {title: Markdown(markdown_image(svg, title)) for title, svg in report.charts.items()}
    context.metadata.update({"path": report.path, **charts, "report": Markdown(report.markdown)})
    return len(report.sections)


STAGE = Stage(
    "corpus_report",
    "The funnel from configs to accepted worlds, scores against their targets, reasons for rejection, and more.",
    _run,
    deps=("validated_corpus", "corpus_metrics"),
    per_batch=False,
)
