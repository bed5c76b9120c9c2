"""Says in sentences how a system was made, from what really ran."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nmtflow.config.scoring import COMET
from nmtflow.config.section import as_list
from nmtflow.config.trainer_options import MUON
from nmtflow.data.options import MENDS
from nmtflow.evaluate import marks
from nmtflow.evaluate.marks import listed
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report.citations import Citations
from nmtflow.evaluate.report.corpora import REASONS
from nmtflow.evaluate.report.recipe import Recipe
from nmtflow.evaluate.report.resources import duration
from nmtflow.evaluate.report.run import ReportedModel
from nmtflow.evaluate.report.scores import System
from nmtflow.model import layout
from nmtflow.model.layout import parameters
from nmtflow.runtime.files import read_json
from nmtflow.runtime.languages import english_name

_MOST_NAMED = 6
_REAL_TEXT = {
    "split_sentences": "split lines into sentences",
    "copy_through": "carried codes, tags and numbers over",
    "match_case": "normalised and restored capitals",
    "drop_loops": "removed repetitions",
    "glossary": "enforced a glossary",
}


def _first(value: Any) -> Any:
    return next(iter(as_list(value)), None)


class Methods:
    """`sections` has the sentences by heading, and `cite` has noted the works that they cite."""

    def __init__(self, recipe: Recipe, cite: Citations, seeds: Sequence[int] = ()) -> None:
        """`seeds` are those of all the runs that the text is to stand for."""
        self._recipe, self._cite, self._model = recipe, cite, recipe.model
        self._settings, self._training = recipe.settings, recipe.model.training
        self._seeds = seeds or [self._settings["train"]["seed"]]
        self._is_pretrained = "transformers" in self._training.get("versions", {})
        parts = {"Data": self._data, "Model": self._network, "Training": self._optimizer}
        parts = parts if self._settings["train"]["steps"] else {"Model": self._network}
        parts |= {"Translating and scoring": self._scoring}
        self.sections = {heading: " ".join(part()) for heading, part in parts.items()}

    def _data(self) -> Iterator[str]:
        corpora, clean = self._recipe.stats["corpora"], self._settings["clean"]
        parts = [f"{e['read']:,} from {self._recipe.paths.file(n)}" for n, e in corpora.items()]
        more = [f"the rest from {len(parts) - _MOST_NAMED:,} more corpora"] * (
            len(parts) > _MOST_NAMED + 1
        )
        pairs = sum(each["read"] for each in corpora.values())
        shown = "; ".join(parts[:_MOST_NAMED] + more if more else parts)
        yield (
            f"We took {pairs:,} sentence pairs: {shown}."
            if parts[1:]
            else f"We took {shown.replace(' from ', ' sentence pairs from ', 1)}."
        )
        yield from self._synthetic_corpora()
        if documents := sum(len(each.get("documents", [])) for each in corpora.values()):
            encoder = self._encoder(clean | self._recipe.config["clean"])
            yield f"We aligned the sentences of {documents:,} pairs of documents with {encoder}."
        if (least := clean.get("min_similarity")) is not None:
            encoder = self._encoder(clean)
            yield f"A pair needed a cosine of {least} between its sides under {encoder},"
            yield "or half of that if neither side had more than three words."
        sets = self._recipe.stats["sets"]
        if drawn := [name for name in ("dev", "test") if isinstance(self._settings[name], int)]:
            sizes = listed([f"{self._settings[name]:,} for {name}" for name in drawn])
            each = " of each pair of languages" * bool(self._model.pairs[0].name)
            whole = ", and aligned ones by document" * ("held_out_documents" in self._recipe.stats)
            yield f"We held out pairs{each} at random{whole}: {sizes}."
        if self._model.pairs[0].name and clean["drop_held_out"]:
            yield "No translation of a held-out sentence was trained on, in any direction."
        mended = sum((Counter(each.get("mended")) for each in corpora.values()), Counter[Any]())
        if mends := [f"{count:,} {MENDS[repair]}" for repair, count in mended.most_common()]:
            yield f"We mended pairs: {listed(mends)}."
        dropped = sum((Counter(each["dropped"]) for each in corpora.values()), Counter[str]())
        if reasons := [
            f"{count:,} {REASONS.get(k, k).replace('your', 'our')}"
            for k, count in dropped.most_common()
        ]:
            yield f"Cleaning dropped pairs: {listed(reasons)}."
        limits, kept = self._settings["filter"], self._model.filtering.get("kept", sets["train"])
        yield (
            f"We kept the {kept:,} pairs with {limits['min_tokens']} to {limits['max_tokens']} "
            f"tokens on each side and a length ratio of at most {limits['max_ratio']:g}."
        )
        yield from self._mixture()
        yield from self._subwords()

    def _encoder(self, clean: dict[str, Any]) -> str:
        name = clean["similarity_model"].removeprefix("hf:")
        return f"{name} {self._cite('reimers2019sentence')}"

    def _synthetic_corpora(self) -> Iterator[str]:
        top, makers = self._recipe.config, defaultdict[bool, dict[str, None]](dict)
        for entry in (e for e in self._settings["corpora"] if isinstance(e, dict) and "with" in e):
            # An item of the top level is in that one's direction.
            is_turned = self._model.source != top.get("source") and entry in top["corpora"]
            is_turned &= "direction" not in entry
            search = (
                f"sampling from the top {entry['sample']}"
                if "sample" in entry
                else f"a beam of {entry['beam']}"
            )
            makers[("back_translate" in entry) != is_turned][f"{entry['with']} with {search}"] = (
                None
            )
        if by := listed(list(makers[True])):
            yield f"Some were back-translated {self._cite('sennrich2016monolingual')} by {by}."
        if by := listed(list(makers[False])):
            yield f"Some had their targets translated by {by} {self._cite('kim2016distillation')}."

    def _mixture(self) -> Iterator[str]:
        def name(part: dict[str, Any]) -> str:
            return ", ".join(map(self._recipe.paths.file, part["name"].split(", ")))

        if len(self._model.shares) > 1:
            yield (
                f"A tag or a prompt told the model its target language "
                f"{self._cite('johnson2017multilingual')}, "
                f"and we drew the {len(self._model.shares)} directions at a temperature of "
                f"{self._settings['train']['sampling_temperature']:g}."
            )
        if parts := self._model.parts:
            shares = [f"{part['share']:.0%} from {name(part)}" for part in parts]
            yield f"An epoch drew {'; '.join(shares)}."
        if any(
            isinstance(each, dict) and "max_pairs" in each for each in self._settings["corpora"]
        ):
            sample = sum(part["pairs"] for part in parts)
            yield f"We trained on a random sample of {sample:,} of the pairs."
        if any(part["tagged"] for part in parts):
            yield f"Synthetic sources began with a tag {self._cite('caswell2019tagged')}."

    def _subwords(self) -> Iterator[str]:
        if self._recipe.parent:
            added = self._recipe.parent["added"]["subwords"]
            yield "The text was in the parent's subwords" + (
                f", with {added:,} more." if added else "."
            )
        elif self._settings.get("tokenizer") == "sentencepiece":
            own = self._settings["sentencepiece"]
            yield (
                f"We segmented the text with a joint SentencePiece {own['type']} model "
                f"{self._cite('kudo2018sentencepiece')} of up to {own['vocab_size']:,} pieces."
            )
        else:
            yield (
                f"We tokenized and truecased as Moses does {self._cite('koehn2007moses')}, "
                f"and segmented the text by joint BPE {self._cite('sennrich2016subwords')} "
                f"with up to {self._settings['bpe']['merges']:,} merges."
            )

    def _network(self) -> Iterator[str]:
        options, parent, folder = self._recipe.options, self._recipe.parent, self._model.folder
        languages = (
            english_name(each) or each for each in (self._model.source, self._model.target)
        )
        title = "multilingual" if self._model.directions[1:] else "–".join(languages)
        shape = ""
        if "hidden_size" in options and not parent:
            both = int(options.get("layers", 0))
            layers = (both if both > 0 else options[f"{side}_layers"] for side in ("enc", "dec"))
            shape = "{} + {} encoder and decoder layers, ".format(*layers)
            shape += "width {hidden_size}, feed-forward width {transformer_ff}, ".format(**options)
            shape += f"{options['heads']} heads, "
        cited = self._cite("vaswani2017attention")
        subwords = len(read_json(folder / layout.VOCABULARY))
        yield (
            f"The {title} model is a Transformer {cited} with {shape}a vocabulary "
            f"of {subwords:,} subwords, and {parameters(folder):,} parameters."
        )
        if parent:
            how = (
                "was fine-tuned from"
                if self._training.get("step")
                else "was taken without any training from"
            )
            licence = (
                f", which has the licence {parent['license']}" if parent.get("license") else ""
            )
            yield f"It {how} {parent['name']}{licence}."
            if (template := layout.Template(**parent.get("template", {}))).prompt:
                asked = f"the instruction {json.dumps(template.instruction, ensure_ascii=False)}"
                parts = ["its chat template"] * template.is_chat + [asked] * bool(
                    template.instruction
                )
                parts += [f"{template.shots} similar training pairs"] * bool(template.shots)
                yield f"It is a language model, which we prompted with {listed(parts)}."

    def _optimizer(self) -> Iterator[str]:
        options, training, cite = self._recipe.options, self._training, self._cite
        if self._is_pretrained:
            toolkit, name = f"transformers {cite('wolf2020transformers')}", "AdamW"
            options = {"decay_method": "linear", "label_smoothing": 0.1} | options
        else:
            toolkit, name = f"OpenNMT-py {cite('klein2017opennmt')}", options.get("optim", "adam")
        tool = f"nmtflow, a Snakemake workflow {cite('molder2021snakemake')}"
        epochs = f" ({training['epoch']:,.1f} epochs)" if "epoch" in training else ""
        stopped = ", when it stopped early" * bool(training.get("stopped_early"))
        yield f"We trained it with {toolkit} and {tool},"
        yield f"for {training['step']:,} steps{epochs}{stopped}."
        if lora := self._settings["train"].get("lora"):
            yield (
                f"We trained only LoRA {cite('hu2022lora')} on all its linear layers, with rank "
                f"{lora['rank']}, alpha {lora['alpha']:g} and a dropout of {lora['dropout']:g}."
            )
        if "batch_size" in options:
            batch = int(options["batch_size"]) * int(_first(options.get("accum_count", 1)))
            unit = "tokens" if options["batch_type"] == "tokens" else "sentences"
            usual = "inverse-square-root" if name == MUON else "none"
            rate, decay = options["learning_rate"], options.get("decay_method", usual)
            schedule = (
                f"the Noam schedule, a factor of {rate}" if decay == "noam" else f"a rate of {rate}"
            )
            schedule += f", {decay} decay" * (decay not in ("noam", "none"))
            schedule += f" and {int(options.get('warmup_steps', 0)):,} warm-up steps" * (
                decay != "none"
            )
            if name == MUON:
                name = f"Muon {cite('liu2025muon')}, and Adam for the embeddings,"
            name = "Adam" if name == "adam" else name
            yield f"The optimizer was {name} with {schedule}, on batches of {batch:,} {unit}."
        amounts = {
            k.replace("_", " "): _first(options.get(k, []))
            for k in ("dropout", "label_smoothing", "subword_dropout", "weight_decay")
        }
        late = options.get("start_dropout_steps", 0)
        if late >= training["step"]:
            del amounts["dropout"]
        elif late and amounts["dropout"]:
            amounts["dropout"] = f"{amounts['dropout']} after step {late:,}"
        used = [f"{what} of {amount}" for what, amount in amounts.items() if amount]
        used += (
            [f"R-Drop {cite('liang2021rdrop')} of weight {options['r_drop']}"]
            if options.get("r_drop")
            else []
        )
        used += ["random changes of case, spelling and end marks"] * bool(options.get("augment"))
        if used:
            yield f"We regularised it by {listed(used)}."
        yield from self._runs()

    def _runs(self) -> Iterator[str]:
        training, seeds = self._training, listed(list(map(str, self._seeds)))
        if exported := training.get("exported"):
            steps = exported["steps"]
            average = f"the average of {len(steps)} checkpoints from step {min(steps):,} on"
            chosen = average if len(steps) > 1 else f"the checkpoint of step {steps[0]:,}"
            yield f"By its score on dev, we kept {chosen}."
        if devices := training.get("devices"):
            processor = f" ({training['processor']})" if training.get("processor") else ""
            took = f"took {duration(training['seconds'])}" if training.get("seconds") else "ran"
            yield f"The training {took} on {devices}{processor}."
        if len(self._seeds) > 1:
            yield f"We made {len(self._seeds)} runs, with the seeds {seeds}."
            yield "These figures are of the one that was best on dev."
        else:
            yield f"The seed was {seeds}."

    def _scoring(self) -> Iterator[str]:
        searches = (layout.read_search(self._model.folder, e.ending) for e in self._model.sets)
        search, cite = max(searches, key=lambda each: len(each.glossary)), self._cite
        yield (
            f"We translated with CTranslate2 {cite('klein2020efficient')}, a beam of {search.beam} "
            f"and a length penalty of {search.length_penalty:g}."
        )
        if used := [words for key, words in _REAL_TEXT.items() if getattr(search, key)]:
            yield f"Around the model, we {listed(used)}."
        metrics = self._settings["metrics"]
        named = [f"{METRICS[each].title} {cite(METRICS[each].citation)}" for each in metrics]
        yield f"We scored the detokenized output by {listed(named)}."
        if ours := [METRICS[each].title for each in metrics if each != COMET]:
            yield f"sacreBLEU {cite('post2018sacrebleu')} computed {listed(ours)}."


def signatures(model: ReportedModel) -> Iterator[tuple[str, str]]:
    """Yield each signature after its metric, and after its sets if those have different ones."""
    for key, metric in ((k, m) for k, m in METRICS.items() if k in model.stored["test"]):
        sets = defaultdict(list)
        for each in model.sets:
            sets[model.stored[each.name][f"{key}_signature"]].append(each.name)
        for text, names in sets.items():
            yield metric.title + f" on {listed(names)}" * (len(sets) > 1), text


def paragraph(recipe: Recipe, system: System, others: Sequence[System], cite: Citations) -> str:
    """Return the methods of a system. `others` are those with which it is compared."""
    seeds = [model.seed for model in system.models]
    sentences = list(Methods(recipe, cite, seeds).sections.values())
    runs = [[run.stored[each.name] for run in system.runs] for each in recipe.model.sets]
    named = zip(recipe.model.sets, runs, strict=True)
    sentences += marks.sentences([marks.Marks(system.name, e.name, own) for e, own in named])
    signed = (f"{title}: {text}" for title, text in signatures(recipe.model))
    sentences.append(f"The signatures are {'; '.join(signed)}.")
    if any(len(each.runs) == 1 for each in others) and len(seeds) == 1:
        sentences.append(
            f"We compared single runs by a paired bootstrap {cite('koehn2004significance')}."
        )
    if others and any(len(each.runs) > 1 for each in (system, *others)):
        sentences.append(
            f"Since scores vary with the seed {cite('clark2011optimizer')}, we compared systems of "
            "several runs by Welch's t-test over both the seeds and a bootstrap of the test lines."
        )
    return " ".join(sentences)
