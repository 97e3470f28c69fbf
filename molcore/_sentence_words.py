"""The short words that tell whether a full stop or a line break ends a sentence.

A text does not say its language, so each list serves all. It therefore leaves out what is an
ordinary word in a language that many write. All are in lower case, without their full stops.
Stored models cut by these lists, so changing them takes a new format.
"""
# ruff: noqa: RUF001 - Cyrillic letters look like Latin ones


def _words(*by_language: str) -> frozenset[str]:
    return frozenset(" ".join(by_language).split())


LEADING = _words(
    "mr mrs dr prof rev hon capt sgt lt col gen messrs vs cf viz approx appx incl excl esp resp",
    "e.g i.e eg ie misc abn abnl bilat susp poss prob",
    "bzw ca ggf ggfs evtl inkl exkl zzgl bspw vgl sog bzgl gem insb einschl ehem allg zul entspr",
    "hr frl dipl ing z.b d.h z.t u.u u",
    "mme mlle mgr ste env sr sra srta dra avda aprox sig dott avv dhr mevr bijv",
    "np tzw tj ul inż mgr např tzv t.ex bl.a f.eks",
    "ул пер пл наб просп пос обл им тов проф акад доц инж напр т.е т.к т.н т.ч вул",
    "डॉ प्रो ডা",
)
"""Abbreviations that lead up to something, and so end no sentence."""

BEFORE_A_NUMBER = _words(
    "no nos nr num art sec sect fig figs tab vol ch chap par para pp pg ref rm fl ext tel ver",
    "est max min avg qty lot pos temp dia jan feb mar apr jun jul aug sep sept oct nov dec",
    "str abs abb kap ziff bd anl mind okt dez núm pág pag av blz",
    "см рис табл стр ст кв корп эт гл пп ок тел",
)
"""Words that are abbreviations if a number follows."""

DOUBTFUL = _words(
    "ms st ave dept apt assoc govt maint equip elec mech insp lat ant sup inf pt hx dx bldg",
    "str geb fa fr elektr techn max min mind mio mrd av",
    "гор дер ст пр оз см тыс млн млрд",
)
"""Abbreviations that end some sentences, and come before a name or a noun in others."""

TRAILING = _words("etc inc ltd co corp jr usw ecc enz itd itp т.д т.п др руб коп гг")
"""Abbreviations that follow what they belong to, so that a capital after them opens a sentence."""

OPENERS = _words(
    "a an the this that these those there it its he she we they you your our i no not all some",
    "any each both if when then but however also please what why how where who",
    "der die das ein eine es er sie wir ich dies diese dieser kein keine alle alles dort danach",
    "le les il elle ils nous je un une ce cette aucun aucune el los las una hay ningún het een",
    "он она оно они мы я это этот эта все всё там здесь но нет также затем при",
)
"""Words that open many sentences, and are no part of a name."""

LINKS = _words(
    "a an the of to in on at by for from with without and or nor no not any is are was were be",
    "der die das ein eine und oder von mit ohne kein keine keinen nicht de la le et y sans sin",
    "и или в на с по без не",
)
"""Words after which a sentence goes on."""

BEFORE_A_NOUN = _words(
    "kein keine keinen keiner ein eine einen einem einer das dem im zum zur ohne"
)
"""German nouns have capitals, so a small word between these and a noun is a shortened adjective."""

BEFORE_AN_ORDINAL = _words("am im vom zum zur beim ins der die das den dem des jeden seit")
AFTER_AN_ORDINAL = _words(
    "januar jänner februar märz april mai juni juli august september oktober november dezember",
    "og ug stock etage obergeschoss untergeschoss quartal",
)
"""German writes "3." for "third", and the noun after it has a capital."""
