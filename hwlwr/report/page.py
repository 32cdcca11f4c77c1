"""`report.html`: one self-contained file, with no scripts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from hwlwr.artifacts.results import ModelVerdict, Results, SynthesisResult
from hwlwr.design.algorithm import get_algorithm
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.design import Design
from hwlwr.report import charts
from hwlwr.report.comparison import apply_routed_clock
from hwlwr.report.learning_summary import describe_learning
from hwlwr.report.model_verdict import describe_alternative
from hwlwr.report.rendering import load_html_template
from hwlwr.synth.parts import RESOURCES

__all__ = ["render_report"]


class _Banner(NamedTuple):
    severity: Literal["good", "warn", "bad"]
    headline: str


def _select_banner(
    results: Results, model: ModelVerdict, synthesis: SynthesisResult | None, changed_files: Sequence[str]
) -> _Banner:
    """Return the most serious finding. The banner is "good" only if every check ran and passed."""
    verification, tolerance = results.verification, results.summary.tolerance
    if verification and not verification.passed:
        return _Banner("bad", "Failed verification")
    if not tolerance.passed:
        return _Banner("bad", "Failed: quantisation error is outside the tolerance")
    if model.beats_mean is False:
        scope = (
            f" for {len(model.failed_outputs)} of {len(model.outputs)} outputs"
            if len(model.outputs) > 1
            else ""
        )
        return _Banner("bad", f"Failed: the model is no better than the mean{scope}")
    if changed_files:
        return _Banner("warn", "Generated files were edited or deleted")

    simulated = verification is not None and verification.verilog_simulated
    status = "Verified" if simulated else "Verilog not simulated"
    if simulated and verification and verification.accepted_digests:
        status = "Passed verification with edited files"
    if not (tolerance.sqnr_met or tolerance.tenth_met):
        return _Banner("warn", f"{status}, with word lengths that miss the default tolerance")
    if not simulated:
        return _Banner("warn", f"{status}, but within the tolerance")
    misses_part = synthesis is not None and (not synthesis.fits or synthesis.meets_deadline is False)
    return _Banner(
        "warn" if misses_part or not model.beats_mean else "good", f"{status}, and within the tolerance"
    )


def render_report(design: BaseDesign, results: Results, changed_files: Sequence[str] = ()) -> str:
    """Return the HTML. `changed_files` names the generated files that differ from the manifest.

    `results.model` must be set.
    """
    if results.model is None:
        raise ValueError("results.model is None: set it to assess_model(build)")
    latest_synthesis = next(reversed(results.syntheses.values()), None)
    return load_html_template("report.html.j2").render(
        dict(results),
        design=design,
        algorithm=get_algorithm(design),
        banner=_select_banner(results, results.model, latest_synthesis, changed_files),
        changed_files=changed_files,
        comparison=apply_routed_clock(results.comparison, results.syntheses),
        latest_synthesis=latest_synthesis,
        learning_summary=describe_learning(design.learning),
        is_lwr=isinstance(design, Design),
        describe_alternative=describe_alternative,
        charts=charts,
        resources=RESOURCES,
    )
