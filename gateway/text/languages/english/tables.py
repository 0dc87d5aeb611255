"""English words for symbols, units and abbreviations, and the words that show what a number is."""

from ...rules import any_of, one_of
from ..language import Abbreviations, Cues
from ..tables import forms, table, word_set

WORDS = table("""
    point: point; comma: point; minus: minus; to: to; ratio: to; times: times; by: by; per: per
    out~of: out of; number: number; about: about; star: star; hash: pound; ending~in: ending in
    power: to the power of; stars: stars; yes: yes; no: no
    over: over; extension: extension; date~and~year: {}, {}
""")
SYMBOLS = table("""
    №: number; &: and; +: plus; = ==: equals; %: percent; @: at; ×: times; ÷: divided by; ±: plus or minus
    +/-: plus or minus; <: less than; >: greater than; <= ≤: less than or equal to
    >= ≥: greater than or equal to; ≈: about; ≠ !=: is not equal to; ² ^2: squared; ³ ^3: cubed
    √: the square root of; ∞: infinity; π: pi; §: section; °: degrees; °C: degrees Celsius
    °F: degrees Fahrenheit
""")
MARKS = table("""
    @: at; .: dot; -: dash; _: underscore; +: plus; /: slash; :: colon; *: star; #: hash; !: exclamation mark
    ?: question mark; $: dollar sign; %: percent; &: ampersand; =: equals; ^: caret; ~: tilde; ,: comma
    (: open bracket; ): close bracket; \\: backslash; |: bar; <: less than; >: greater than; ;: semicolon
""")
SCALES = forms("""
    k K thousand: thousand; m M MM mn million Million: million; B bn billion Billion: billion
    T tn trillion Trillion: trillion; lakh lakhs: lakh; crore crores: crore
""")
SMALL_CHANGE = forms("""
    USD EUR CAD AUD NZD SGD HKD ZAR: cent~; GBP: penny | pence; INR Rs Rs.: paisa | paise; CHF: centime~
    MXN BRL: centavo~
""")
UNIT_SYMBOLS = table("""
    mi: mile; yd yds: yard; ft: foot; sqft ft² sq~ft sq.~ft: square-foot; cu~ft cu.~ft: cubic-foot
    fl~oz fl.~oz: fluid-ounce; gal: gallon; qt: quart; tsp: teaspoon; tbsp: tablespoon; kgs: kilogram
    hr hrs: hour; mins: minute; secs: second; wk wks: week; mo mos: month; yr yrs: year; mpg: mile-per-gallon
""")
UNITS = forms("""
    ¢: cent~; kWh: kilowatt hour~; MWh: megawatt hour~; Wh: watt hour~; mAh: milliamp hour~; dB: decibel~
    bpm: beat~ per minute; rpm: revolution~ per minute; fps: frame~ per second; psi: pound~ per square inch
    IU: international unit~; mEq: milliequivalent~; ng: nanogram~; cal: calorie~; pts: point~; pcs: piece~
    ppm: part~ per million; dpi: dot~ per inch; hp: horsepower
""")
CURRENCIES = forms("USD: dollar~; GBP: pound~; JPY: yen; INR Rs Rs.: rupee~; KRW: won; CNY RMB: yuan")

ABBREVIATIONS = Abbreviations(
    titles=table("""
        Mr: Mister; Mrs: Missus; Ms: Miz; Mx: Mix; Prof: Professor; Drs: Doctors; Rev.: Reverend; Fr.: Father
        Sgt: Sergeant; Capt Cpt: Captain; Lt: Lieutenant; Col.: Colonel; Gen.: General; Maj.: Major
        Cpl: Corporal; Pvt: Private; Cmdr: Commander; Adm.: Admiral; Det.: Detective; Insp.: Inspector
        Gov.: Governor; Sen.: Senator; Rep.: Representative; Pres.: President; Hon.: Honorable
        Supt: Superintendent; Atty: Attorney; Mt: Mount; Ft: Fort; Sr.: Senior
    """),
    numbered=table("""
        apt: apartment; ste: suite; rm: room; fl. flr: floor; bldg: building; ext extn: extension
        vol.: volume; ch. chap.: chapter; fig.: figure; sec. sect.: section; art.: article; p. pg: page
        pp.: pages; para.: paragraph; ver. v.: version; rte rt.: route; hwy: highway; flt: flight
        ref.: reference; tel: telephone; ph.: phone; conf.: confirmation; exp: expires; est.: estimated
        min.: minimum; max.: maximum; ca.: circa; arr.: arrival; dep.: departure; nos.: numbers
        inv.: invoice; bal.: balance
    """),
    leading=table("""
        e.g. e.g eg.: for example; i.e. i.e: that is; vs: versus; approx: approximately; cf.: compare
        incl: including; excl: excluding; w/: with; w/o: without; c/o: care of; a.k.a. aka: also known as
        attn: attention; esp.: especially; P.O. PO: P O; P.S.: P S; and/or: and or; his/her: his or her
        MM/DD/YYYY: month, day, year; DD/MM/YYYY: day, month, year
        he/she: he or she; him/her: him or her; yes/no: yes or no; on/off: on off
    """),
    others=table("""
        etc: et cetera; Jr: Junior; Sr: Senior; Esq: Esquire; Inc: Incorporated; Ltd: Limited
        Corp: Corporation; Co.: Company; Bros: Brothers; dept: department; appt: appointment
        acct a/c: account; amt: amount; qty: quantity; avg: average; pmt: payment; pkg: package
        misc.: miscellaneous; govt: government; intl int'l: international; mgr: manager; mgmt: management
        asst: assistant; assn: association; univ.: university; ea.: each; hrs: hours; mins: minutes
        msg: message; txn: transaction; Rx: prescription; N/A n/a: not applicable; Ph.D PhD: P H D
        asap ASAP: A S A P; A/C: A C; Ctrl: Control; Tue Tues: Tuesday; Thu Thur Thurs: Thursday
        Fri: Friday; Cmd: Command; Esc: Escape; Fn: Function; p.a.: per annum; y/o: years old
        b.i.d: twice a day; t.i.d TID: three times a day; q.i.d QID: four times a day; q.d: once a day
        p.r.n prn PRN: as needed; p.o.: by mouth; q.h.s qhs QHS: at bedtime; q.o.d: every other day
    """),
)

LINKING_WORDS = word_set("""
    a about after against an and any are as at be because been before between but by can could did does
    during each every for from had has have her his if in into is its may might more must my next no not of
    off on onto or our over per plus shall should since than that the their then these this those through to
    under until was were when where which while who whose will with within without would your
""")
SENTENCE_STARTERS = word_set("""
    A After All Also An And Any Are As At Because Before Both Bring But By Call Can Could Did Do Does Each
    For From Have He Her Here His How However I If In Is It Its Just Let My No Note Now On Once Or Otherwise
    Our Please See Shall She Should Since So Thank Thanks That The Their Then There These They This Those To
    We What When Where Which While Who Why Will With Would Yes You Your
""")
# They end in s, and follow a year or a code more often than any plural does.
_NOT_PLURALS = one_of("""
    is was has as his this its plus thus unless always yes does goes gets gives takes comes means makes says
    expires ships arrives departs leaves lands boards remains applies shows needs includes covers requires
    starts begins ends opens closes contains belongs appears matches seems looks works qualifies totals
    renews runs status address details taxes returns rates prices benefits results earnings towards across
    perhaps unlocks saves stays allows offers lists
""")
_PLURAL = rf"(?:(?!{_NOT_PLURALS}\b)[a-z]{{2,20}}s|people|children|men|women|feet|staff|percent)\b"
CUES = Cues(
    code=one_of(r"""
        code pin zip otp passcode cv[vc] id identifier reference ref\.? confirmation locator pnr extension
        extn?\.? ending(?:~in|~with)? ends~(?:in|with) (?:four|4|six|6)(?:~digits)?(?<=last~.{1,11}) iban
        swift bic ssn ein vin imei sku serial mrn npi rx tty postcode plate p\.?o\.?~box
        [a-z]{3,20}(?<!the|total|imum)~(?:number|no\.?)
        (?:order|account|acct\.?|case|ticket|policy|claim|invoice|tracking|member)~\#
    """),
    is_=one_of("is are was were will~be should~be reads as"),
    numbered=one_of(r"""
        order account acct\.? ticket invoice claim case policy flight booking reservation tracking routing
        check cheque card visa mastercard amex group error transaction prescription number lot item model unit
    """),
    phone=one_of(r"phone telephone tel\.? fax mobile"),
    password=one_of("password passphrase passcode username user~name key"),
    lettered=one_of("""
        plan option part type class grade vitamin gate terminal concourse zone group row section building size
        level lot wing tower press reply hepatitis schedule appendix or and
    """),
    date=one_of(r"""
        on until till through thru due valid before after since starting effective dated for dates?(?:~is)?
        (?:arriv|expir|renew|begin|end|start|ship|depart|return|deliver|post|clos)[a-z]{0,4}
        (?<!\b(?:reduc|increas|decreas|rais|lower|cut|drop|dos|off)[^.]{0,30})(?:by|from)
    """),
    score=one_of("scored? rated rating step page question part item attempt pain level grade"),
    ratio=one_of("ratio scale odds dilute diluted? dilution titer mix(?:ed)? concentration"),
    quantity=one_of("""
        about around over under nearly almost roughly approximately exactly only than total totals? of balance
        population mileage odometer amount salary income limit sum earned saved reached worth equals
    """),
    counted=rf"(?:(?!{any_of(LINKING_WORDS)}\b)[a-z]{{3,20}} )??{_PLURAL}",
    portion=one_of("""
        tablet tab pill capsule dose cup glass teaspoon tablespoon scoop spoon packet bottle can slice
        serving inch foot mile acre pound ounce gallon liter litre hour day year turn tank size block
    """),
    of=word_set("of"),
    duration=one_of("""
        wait waits waited for every within after in takes? took timeout delay latency lasts? about hold
        under over duration than
    """),
)
