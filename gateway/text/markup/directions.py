"""Stage directions, such as *chuckles* and [sighs]. Only known words make one, so emphasis is spoken."""

from ..rules import Rule, one_of

# Nothing else is meant by these.
_SOUNDS = one_of("""
    laughs (?:starts~)?laughing mumbles screams sneezes whistles humming clear-throat laughter chuckles
    chuckling giggles giggling sighs sighing smiles smiling grins grinning smirks nods nodding winks shrugs
    blushes frowns gasps groans sniffs sniffles snorts scoffs yawns gulps hums whispers whispering exhales
    inhales ahem clears~(?:her~|his~|my~|their~)?throat takes~a~(?:deep~)?breath rit rires? soupire sourit
    ríe risas suspira sonríe lacht seufzt lächelt kichert
""")
# These are also the words of ordinary text: "(cough, fever)", "it *pauses* your plan".
_NOUNS = one_of("""
    laugh chuckle giggle sigh smile grin nod wink gasp groan sniffle yawn inhale exhale coughs? breath pauses?
    beat
""")
_ACTIONS = one_of("""
    adjusts bows checks checking claps clicks flips gestures glances leans listens looks looking opens
    pauses pulls pulling puts raises reads reviews scratches scrolls searches shakes speaks takes taps
    thinks thinking tilts turns types typing waits waves
""")
_MOODS = one_of(r"""
    angry annoyed apologetic applause calm cheerful confused crying curious empathetic enthusiastic excited
    friendly frustrated gentle happy hesitant hesitates inaudible music nervous neutral polite professional
    reassuring relieved sad sarcastic serious shouting shouts singing sings surprised sympathetic thoughtful
    tired warm whisper worried (?:angri|calm|cheerful|excited|gent|happi|kind|nervous|polite|quiet|sad|slow)ly
    (?:soft|warm|bright|reassuring|sarcastical|sympathetical|apologetical|empathetical|thoughtful)ly
""")
_ADJECTIVE = one_of(
    "soft(?:ly)? gent(?:le|ly) warm(?:ly)? deep light(?:ly)? brief short long nervous(?:ly)? quiet"
)
_SHORT = rf"(?i:(?:{_ADJECTIVE} )?(?:{_SOUNDS}|{_NOUNS})(?: \w{{2,20}}ly)?)"
# With a digit, a negation or an "is", it is a statement, and must not be lost.
_STATEMENT = one_of(r"no not never cannot \w+n't is are")
_REST = rf"(?:,? (?!{_STATEMENT}\b)[\p{{L}}'-]{{1,20}}){{0,10}}\.{{0,3}}"
_LONG = rf"(?i:(?:{_ADJECTIVE} )?{_SOUNDS}){_REST}"
_SENTENCE_START = r"[^\w ,] ?|  "
_NOT_LABEL = r"(?<!\b(?i:the|tap|press|click|select) |\b(?i:severity|status|priority|mood): )"
_MANNER = rf"(?i:{_MOODS}(?:,? {_MOODS})?(?: tone| voice)?)|\p{{Lu}}\w+ accent|[a-z]{{3,12}}=[\w.-]{{1,20}}"
_BRACKETED = rf"{_LONG}|{_SHORT}|{_ACTIONS}{_REST}|{_MANNER}"

RULES = [
    Rule(rf"(?<![\w*_])(?P<mark>\*\*?|_){_LONG}(?P=mark)", ""),
    Rule(
        rf"(?P<mark>[*_])(?:{_SHORT}|{_ACTIONS}{_REST})(?P=mark)",
        "",
        after=rf"(?:{_SENTENCE_START})(?<![*_])",
    ),
    Rule(rf"\((?:{_LONG}|(?!cough\)|breath\)){_SHORT}|claps|sings|applause|typing\.{{0,3}})\)", ""),
    Rule(rf"\[(?!pause\])(?:{_BRACKETED})\](?!\()|<(?:{_SHORT}|{_MOODS})>", "", after=_NOT_LABEL),
    Rule(r"[:;]-?[()DP](?= )|<3(?= [^\w])|:[a-z][a-z_]{2,24}:(?!\w)", "", after=" "),  # faces
]
