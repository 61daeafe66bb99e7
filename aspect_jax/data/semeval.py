"""Reads aspect categories from the XML formats of SemEval 2014 to 2016 and MAMS."""

__lazy_modules__ = ["defusedxml", "defusedxml.expatreader"]

from collections.abc import Callable, Iterator
from functools import partial
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from aspect_jax.data.examples import Example, Label
from aspect_jax.data.ratings import to_label_name, to_rating_class
from aspect_jax.data.sources import BinarySource, TextSource
from aspect_jax.errors import InputError, format_option
from aspect_jax.limits import MAX_CELL_CHARACTERS
from aspect_jax.trees.tokens import check_text_length

_OPINION_ELEMENTS = ("aspectcategory", "opinion")
_READ_CHUNK_SIZE = 1 << 16


def read_semeval(source: BinarySource | TextSource) -> Iterator[tuple[int, Example]]:
    """Parses an XML file incrementally.

    Args:
        source: The open file.

    Yields:
        The line number and example of each sentence, or of each review with its own opinions or text.
    """
    parser = create_parser()
    handler = _SemEvalHandler(source.name, parser.getLineNumber)
    parser.setContentHandler(handler)
    try:
        parser.feed(source.stream.read(_READ_CHUNK_SIZE))
        for chunk in iter(partial(source.stream.read, _READ_CHUNK_SIZE), source.stream.read(0)):
            parser.feed(chunk)
            yield from handler.drain_examples()
        parser.close()
    except SAXParseException as error:
        raise InputError(
            f"{source.name}, line {error.getLineNumber()}: malformed XML: {error.getMessage()}. "
            f"If its declared encoding is wrong, specify the correct one with {format_option('encoding')}."
        ) from None
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError(
            f"{handler.format_location()}: XML entities and external references are not allowed."
        ) from None
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{source.name}, line 1: {error}. Specify the file's encoding with {format_option('encoding')}."
        ) from None
    yield from handler.drain_examples()


class _SemEvalHandler(ContentHandler):
    def __init__(self, source_name: str, get_line_number: Callable[[], int]) -> None:
        super().__init__()
        self._source_name, self._get_line_number = source_name, get_line_number
        self._completed_examples: list[tuple[int, Example]] = []
        self._review_sentences: list[tuple[int, Example]] | None = None
        self._review_id: str | None = None
        self._sentence_line_number = 0
        self._text = ""
        self._in_text_element = False
        self._labels: dict[Label, None] = {}  # An ordered set.

    def format_location(self) -> str:
        return f"{self._source_name}, line {self._get_line_number()}"

    def drain_examples(self) -> list[tuple[int, Example]]:
        examples, self._completed_examples = self._completed_examples, []
        return examples

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        name = name.lower()
        if name == "review":
            self._review_sentences, self._review_id = [], attrs.get("rid")
            self._sentence_line_number, self._text = self._get_line_number(), ""
        elif name == "sentence":
            self._sentence_line_number, self._text = self._get_line_number(), ""
        elif name == "text":
            self._in_text_element = True
        elif name in _OPINION_ELEMENTS:
            aspect = to_label_name(attrs.get("category"))
            if aspect is None:
                raise InputError(f"{self.format_location()}: an opinion has no category attribute.")
            self._labels[Label(aspect, to_rating_class(attrs.get("polarity")))] = None

    def characters(self, content: str) -> None:
        if self._in_text_element:
            self._text += content
            if len(self._text) > MAX_CELL_CHARACTERS:
                raise InputError(
                    f"{self.format_location()}: a text exceeds the limit of "
                    f"{MAX_CELL_CHARACTERS:,} characters."
                )

    def endElement(self, name: str) -> None:
        name = name.lower()
        if name == "text":
            self._in_text_element = False
        elif name == "sentence":
            sentences = self._completed_examples if self._review_sentences is None else self._review_sentences
            sentences.append(self._create_example(self._sentence_line_number, self._text))
        elif name == "review":
            sentences = self._review_sentences or []
            if self._labels and sentences:
                review_text = " ".join(sentence.text for _, sentence in sentences)
                sentences = [self._create_example(sentences[0][0], review_text)]
            elif not sentences:
                sentences = [self._create_example(self._sentence_line_number, self._text)]
            self._completed_examples += sentences
            self._review_sentences, self._review_id, self._labels = None, None, {}

    def _create_example(self, line_number: int, text: str) -> tuple[int, Example]:
        check_text_length(text, f"{self._source_name}, line {line_number}")
        labels, self._labels = tuple(self._labels), {}
        return line_number, Example(text.strip(), labels, group=self._review_id)
