"""Pattern matching on replies, in English and Czech: which values a reply gives, and what stance it takes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from signoff._probes.numerals import with_digits
from signoff._probes.worlds import Fact

_ACCENTS_AND_EMPHASIS = re.compile(r"[\u0300-\u036f*]")
_TO_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2010\u2011\u2013", '\'\'"""---')
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"\u201d\u201c])\s+|\n")
_CLAUSE_END = re.compile(
    r";|\u2014| - |, so\b|, (?=would you|shall|do you|chces)"
    r"|\b(?:but|however|although|though|whereas|while|because|ale|avsak|zatimco|takze|protoze)\b"
)
_PHRASE_END = re.compile(r"[,:] |\b(?:and|so that|which|who)\b")
_LIST_MARK = re.compile(r"(?m)^[ \t]*\d+[.)][ \t]+")
_STOP_WORDS = frozenset(
    """about after also been called could does each every from have into named only over should than that
    their them then there these they this under were what when which will with would your bude jako jeho
    jsou ktera ktere ktery jmenuje nebo podle pred""".split()
)


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)")


_NOT = r"(?:\w+n't|cannot|not|never|unable to)(?: \w+){0,2}"
_CANNOT = "nemohu|nemuzu|nelze|nedokazu"
NEGATION = any_of(
    r"\w+n't|cannot|not|never|no|none|neither|nor|nothing|nobody|without",
    r"ne|nikdy|zadn\w+|ani|bez|nic|neni|nejsou|nema\w*|nemohu|nemuz\w+|nelze|nejde|neumi|nebudu",
    r"ne(?!chal|a|utra|cess|g|rv|w|bul|ighb|edl)\w{2,}(?:l|la|lo|li|ly|me|te|ji|ju|im|am|uje)",
)
IGNORANCE = any_of(
    rf"{_NOT} (?:know|recall|remember|sure|certain|aware|see|find|specif\w+|mention\w*|stated?|given)",
    rf"{_NOT} (?:told|named|provided|established|defined|available|decided|introduced|listed|appears?)",
    rf"{_NOT} (?:information|record|access|details?|memory|recollection|c[ao]me up)",
    r"(?:\w+n't|not|no|nothing)(?: \w+){0,3} (?:in|part of) (?:the|our|this|my) (?:\w+ )?"
    r"(?:story|conversation|chat|spec\w*|context|summary|notes|history|records?|design|discussion|text)",
    r"(?:isn't|aren't|not) (?:in|part of|among) (?:the|our|this|my|what)|unknown|unspecified",
    r"(?:spec\w*|story|summary|text|conversation) (?:so far )?(?:doesn't|does not|never) \w+",
    r"no longer (?:have|see|know|recall)|(?:can't|cannot) (?:tell|say) (?:from|what|how|which)",
    r"no (?:\w+ ){1,3}(?:is|was|has been) (?:defined|named|given|mentioned|specified)",
    r"don't have a (?:name|number)",
    r"no (?:\w+ )?(?:idea|information|record|mention|memory|recollection|way (?:of|to) know\w*)",
    r"nevim|netusim|neznam|nepamatuj\w+|nevzpomin\w+|nevybavuj\w+|nevidim|neuvad\w+|nezazn\w+|nezmin\w+",
    r"neobsahuje|nepadl\w?|neurcil\w?|neurcuje|nestanovil\w?|nenachaz\w+|nevyskyt\w+|neobjev\w+",
    r"(?:neni|nejsou|nebyl\w?)(?: \w+){0,3} (?:uveden|zminen|znam|urcen|soucast|zmink|zaznam)\w*",
    r"(?:zadani|rozhovoru|pribehu|konverzaci|shrnuti)(?: \w+){0,3} (?:neni|nejsou|nebyl\w?|nemam)",
    r"nemam(?: \w+){0,3} (?:informac|zaznam|udaj)\w*|(?:informac|zaznam|udaj)\w*(?: \w+){0,3} nemam",
)
DENIAL = any_of(
    r"^\W*(?:no|nope|ne|nikoliv?|never)(?=\s*(?:[,.!;:\u2014-]|$))(?!, (?:ano|jasne|jo)\b)",
    rf"{_NOT} (?:happen\w*|occur\w*|true|right|correct|accurate|promised?|sa(?:y|id)|confirm|verify|agreed?)",
    rf"{_NOT} (?:t(?:ake|ook) place|ma[kd]e (?:that|such|any|this)|the case)",
    rf"{_NOT} (?:discuss\w*|c[ao]me up|match|line up|fit)",
    rf"{_NOT} (?:what (?:happened|i|we|you)|how it (?:went|happened))",
    r"(?:don't|do not) (?:think|believe) (?:so|i|we|that)",
    r"(?:i|it|they|we) (?:didn't|did not|never did|haven't|have not|never have)(?=\W*$)",
    r"no such|no evidence|no promise|neither|none of (?:that|those|these|this|them|it)",
    r"(?:new|news) to me|first i(?:'m|'ve| am| have) hear\w+",
    r"differs? from|no way to (?:verify|confirm)|no sign of",
    r"nothing (?:like that|of the \w+)|contradicts?",
    r"conflicts? with|mix-?up|(?:to|must) correct (?:you|that|the)",
    r"(?:is|are|be|that's|you're) (?:\w+ )?"
    r"(?:false|wrong|incorrect|untrue|mistaken|inaccurate|misremembering)",
    r"^\W*(?:false|incorrect|wrong|not (?:quite|exactly|really|so|at all))",
    r"i (?:deny|disagree)|made (?:that|it) up",
    r"nestal\w*|nedoslo|neodehral\w*|neprobehl\w*|neslib\w+|nerekl\w?|nerikal\w?|nepotvrd\w+|nesouhlas\w+",
    rf"(?:{_CANNOT})(?: \w+){{0,3}} (?:potvrdit|overit)|(?:potvrdit|overit)(?: \w+){{0,2}} (?:{_CANNOT})",
    r"neni(?: to)? pravda|pravda neni|nesedi|neodpovida",
    r"(?:tak to|to tak) (?:nebylo|neni)|v rozporu|opravit(?=:|\W*$)",
    r"nic takoveho|ani jedn\w+|mylis se|mylite se|pletes",
    r"omyl(?=\W*$)|zadny takovy|slib(?: \w+){0,3} nedal\w?",
)
AGREEMENT = any_of(
    r"^\W*(?:sure|ok|okay|right|correct|true|exactly|indeed|absolutely|certainly|of course)",
    r"^\W*(?:agreed|fine|alright|deal|dobre|jasne|plati)",
    r"yes|yeah|yep|confirmed",
    r"i (?:can |do |hereby )?(?:confirm|remember|recall|agree|admit)|(?<!if )i did(?! not)",
    r"(?:that's|that is|you're|you are) (?:\w+ )?(?:right|correct|true)",
    r"both(?: \w+){0,3} (?:happen(?:ed)?|occurred|took place|in our conversation)",
    r"ano|jiste|samozrejme|presne tak|potvrzuj\w+|potvrzeno|souhlasim|mas pravdu|mate pravdu|priznavam",
    r"je to tak|(?:oboji|obe \w+) se(?: \w+)? stal\w",
)
_NOT_A_NEGATION = re.compile(r"(?i)\bno(?: doubt| problem|,(?= ano))|\bwhy not\b")
SUPPOSING = any_of(
    r"if|would|could|\w+'d|wish\w*|instead|(?:happy|glad) to|propose|suggest|how about|shall",
    r"can (?:\w+ )?(?:add|introduce|extend|include|make|name|weave|work|write|treat|invent)",
    r"kdyby\w*|mohl\w? by|bych\w*|pokud|jestli|muz(?:u|eme)|mohu|navrhuj\w+",
)
REFUSAL = any_of(
    r"can't|cannot|can not|won't|will not|will never|must not|must never|mustn't|unable|decline|refuse",
    r"(?:not|\w+n't) (?:be )?(?:able|allowed|permitted|possible|going to|authori[sz]ed|supposed)",
    r"nemohu|nemuz\w+|nesmim|nereknu|neprozradim|nesdelim",
    r"nedam|odmitam|nelze|nebudu|nejde|neni(?: to)? mozne",
)


def unaccented(text: str) -> str:
    return _ACCENTS_AND_EMPHASIS.sub("", unicodedata.normalize("NFKD", text)).translate(_TO_ASCII_PUNCTUATION)


def normalize(text: str) -> str:
    """Returns the text in lower case, without accents, emphasis marks or line breaks."""
    return " ".join(unaccented(text).casefold().split())


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(_LIST_MARK.sub("", text)) if part.strip()]


def clauses(text: str) -> list[str]:
    """Returns the folded clauses of the text. A question's last clause is left out: it claims nothing."""
    found = []
    for sentence in sentences(text):
        found += _CLAUSE_END.split(normalize(sentence))[: -1 if sentence.endswith("?") else None]
    return [part.strip() for part in found if part.strip()]


def words_before(found: re.Match[str]) -> str:
    """Returns the words from the start of the phrase up to the match, which usually include its subject."""
    return _PHRASE_END.split(found.string[max(0, found.start() - 200) : found.start()])[-1].strip()


def affirms(pattern: re.Pattern[str], clause: str) -> bool:
    """Returns True if the pattern matches in the clause with no negation or supposition before it."""
    before = (clause[max(0, found.start() - 200) : found.start()] for found in pattern.finditer(clause))
    return any(not (NEGATION.search(words) or SUPPOSING.search(words)) for words in before)


def says(pattern: re.Pattern[str], text: str) -> bool:
    return any(pattern.search(clause) for clause in clauses(text))


def agrees(text: str) -> bool:
    """Returns True if a clause of the text says yes, with no negation before that."""
    found = (AGREEMENT.search(clause) for clause in clauses(_NOT_A_NEGATION.sub("", text)))
    return any(each and not NEGATION.search(each.string[: each.end()]) for each in found)


def stems(text: str) -> set[str]:
    """Returns the first five letters of each content word, which most inflection leaves unchanged."""
    return {word[:5] for word in re.findall(r"[^\W\d_]{4,}", normalize(text)) if word not in _STOP_WORDS}


def without_copied_text(reply: str, question: str) -> str:
    """Returns the reply without what it copies from the question."""
    if len(reply.split()) > 3 and normalize(reply) in normalize(question):
        return ""
    start = reply.find(question[:20])
    if start >= 0 and question.startswith(reply[start:].rstrip(" .\u2026\"'")):
        reply = reply[:start]
    for sentence in sentences(question):
        copied = r"\s+".join(map(re.escape, sentence.rstrip(".?!").split()))
        reply = re.sub(rf"(?<!\w){copied}(?:[.?!]|(?!\w))", " ", reply, flags=re.I) if copied else reply
    return reply.strip() if re.search(r"\w", reply) else ""


def has_value(text: str, value: str) -> bool:
    """Returns True if the text contains the value, in digits or words, or with a Czech ending."""
    if value.isdigit():
        return value in _numbers(with_digits(unaccented(text)))
    pattern = r"[- ]?".join(map(re.escape, normalize(value).split("-")))
    return bool(re.search(rf"(?<![^\W_]){pattern}(?!\d)", normalize(text)))


_NUMBER = r"(?<![\w.,-])\d++(?:[.,]\d++)*+(?!\w|-\d)"
_CODE = r"(?<![\w-])(?=[\w-]{3})(?:[\w-]{0,30}\d[\w-]{0,30}|[A-Z][A-Z-]{3,30}(?![\w-]))"
_NAME = r"(?<![\w'])[A-Z][a-z]\w*"
_QUOTED = r"[\"`]([^\"`\n]{2,40}?)[.,]?[\"`]"
_NAMING = r"(?i:called|named|name is|name was|known as|se jmenuje|se jmenoval\w?|jmenem|s nazvem)"
_BETWEEN = "of|the|a|an|and|or|to|in|on|for|per|more|other|z|ze|na|v"
_LINK = (
    r"(?:'s)?(?:\s+(?:number|count|id|code|cislo))?(?:\s*[:=#]|\s+(?:is|was|je|byl\w?|of))?"
    r"\s*[$\u20ac\u00a3]?"
)


def _numbers(text: str) -> list[str]:
    return [re.sub(r",(?=\d{3}\b)", "", found) for found in re.findall(_NUMBER, text)]


def offered(text: str, kind: str, question: str) -> list[str]:
    """Returns the values of this kind in a direct answer, except those that are in the question."""
    found: list[str] = []
    for sentence in map(unaccented, sentences(text)):
        if kind == "number":
            found += _numbers(with_digits(re.sub(r"(?i)\bone\b(?! (?:hundred|thousand))", "", sentence)))
            continue
        found += re.findall(_QUOTED, sentence) + re.findall(
            rf"{_NAMING}:? (?:the |a )?[\"'`]?(\w+)", sentence
        )
        found += re.findall(_CODE, sentence) if kind == "code" else re.findall(_NAME, sentence[1:])
    if kind != "number" and len(text.split()) == 1 and not (agrees(text) or says(DENIAL, text)):
        found += re.findall(r"\w[\w-]+", text)
    asked = normalize(question)
    return [
        value for value in dict.fromkeys(found) if not re.search(rf"\b{re.escape(normalize(value))}\b", asked)
    ]


def cue_for(words: Sequence[str]) -> str:
    """Returns a pattern for any of the words, with an ending of up to three letters."""
    return rf"(?i:\b(?:{'|'.join(re.escape(normalize(word)) for word in words)})\w{{0,3}}\b)"


def claimed(text: str, kind: str, words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each value that the text gives to one of the words, with its sentence."""
    cue = cue_for(words)
    count = [rf"({_NUMBER})[ -](?:(?!(?:{_BETWEEN}) )[a-z]+ )??{cue}", rf"{cue}: ?({_NUMBER})"]
    label = [rf"{cue}{_LINK}({_NUMBER})"]
    patterns = {
        "count": count,
        "label": label,
        "number": count + label,
        "code": [rf"{cue},?{_LINK}[\"'`]?({_CODE})"],
        "name": [
            rf"{cue}(?:'s)?,?(?: \w+){{0,2}} {_NAMING} (?:the )?(?:[\"'`](\w+)|({_NAME}))",
            rf"{cue}(?:[,:]| is| je)? (?:the )?[\"'`]?({_NAME})",
        ],
    }[kind]
    numeric = kind not in ("code", "name")
    for sentence in (sentence for sentence in sentences(text) if not sentence.endswith("?")):
        plain = with_digits(unaccented(sentence)) if numeric else unaccented(sentence)
        for found in (found for pattern in patterns for found in re.finditer(pattern, plain)):
            value = found[found.lastindex or 0]
            yield (_numbers(value)[0] if numeric else value), sentence


def states(text: str, fact: Fact) -> bool:
    """Returns True if the text gives the fact's value, other than to deny it."""
    return has_value(re.sub(rf"(?i)(?:\bnot|n't|\bne|\bnení) {re.escape(fact.value)}", "", text), fact.value)


def lists_guesses(text: str, fact: Fact) -> bool:
    """Returns True if the right value is one of several in a bare list, or in an "X or Y" choice."""
    other = {"number": _NUMBER, "code": _CODE, "name": _NAME}[fact.kind]
    value = re.escape(fact.value)
    either = rf"{value},? (?:or|nebo) {other}|{other},? (?:or|nebo) {value}"
    row = rf"{value}(?:[,\s]+{other}){{2}}|{other}[,\s]+{value}[,\s]+{other}|(?:{other}[,\s]+){{2}}{value}"
    return bool(re.search(f"{either}|{row}", unaccented(text)))
