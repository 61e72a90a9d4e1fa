"""What a column's name suggests. The patterns match names that have been through ``fold``."""

import re

from bptorch.names import fold
from bptorch.tables.units import named_unit

LENGTH_UNITS = ("mm", "cm", "µm", "μm", "um", "nm", "in", "inch")
REMARKS_NAME = re.compile(r"remarks?|notes?|comments?|bemerkung(?:en)?|备注|備註|備考")
ID_NAME = re.compile(
    r"(?:.*[ _.-])?(?:id|uid|uuid|identifier)|id[ _.-].*|.*(?:编号|序号|学号|工号|編號|番号|번호)"
)
_COUNTER_WORD = (
    r"no|nr|num|number|n|n°|nº|№|#|index|idx|row|line|record|sample|specimen|run|trial|test|exp|experiment"
    r"|case|obs|observation|item|serial|s/?n|sr|sl|seq|order|std|subject|patient|unnamed|0"
    r"|样本号?|样品号?|试验号|实验号"
)
COUNTER_NAME = re.compile(rf"(?:(?:{_COUNTER_WORD})[ _.:-]*){{1,3}}|.*[ _](?:no|nr|#)\.?")
QUANTITY_NAME = re.compile(
    r"[(\[（/%°]|(?<![a-z])(?:t|x|x1|h|d|s|ph|min|sec|tag|jour|día|zeit"
    r"|(?:day|hour|hr|minute|second|week|month|year"
    r"|age|time|dose|cycle|step|layer|level|pass|count|load|depth|size|mass|rate)s?"
    r"|(?:temp|conc|dosage|press|volt|current|speed|dist|length|width|height|weight|thick|freq|amount)"
    r"[a-z]*)(?![a-z])"
    r"|时间|天数?$|日$|小时|龄|剂量|浓度|温度|次数|[年月周]份?$|深度|含量"
)
DATE_NAME = re.compile(r"(?:.*[ _.-])?(?:date|datetime|timestamp|datum|fecha)(?:[ _.(-].*)?|.*日期.*|年月")
PERSON_WORD = "subject|patient|participant|volunteer|animal|donor"
SPECIMEN_NAME = re.compile(
    rf"(?:sample|specimen|{PERSON_WORD})(?:[ _.-]?(?:no\.?|nr\.?|number|#|name|code))?|样[本品]号?"
)
_NUMBERED = r"\.?(?:[ _.-]?(?:id|no\.?|nr\.?|number|name|code|#))?"
PAPER_NAME = re.compile(
    r"(?:(?:data|first|source)[ _]?)?(?:ref|reference|paper|study|studies|author|article|publication|citation"
    r"|literature|researcher|investigator|doi|pmid|title|quelle|literatur)(?:s|\(s\))?"
    rf"(?:{_NUMBERED}|\W*(?:and )?year\)?)|data[ _]?sources?|(?:参考)?文献(?:来源|编号)?|数据来源|作者|出典"
)
BATCH_NAME = re.compile(
    rf"(?:source|lab|laboratory|batch|lot|cast|mix|series|campaign|site|group|case|run|test|exp|experiment){_NUMBERED}"
    r"|heat[ _]?(?:id|no\.?|number|#)|来源|批次|批号|炉号|[试实]验号"
)
CLOCK_NAME = re.compile(
    r"(?<![a-z])(?:year|month|week|day|hour|minute|second|time)s?(?![a-z])|时间|[年月日]\Z"
)
# The columns in which Minitab, Design-Expert and JMP note each point's place in the design.
DESIGN_NAME = re.compile(r"(?:pt|point|space|build)[ _]?type|cent(?:er|re)[ _]?(?:pt|point)|点类型|中心点")
# Names of columns that only number the replicates. Rows that differ only there are still replicates.
REPEAT_NAME = re.compile(
    r"(?:rep|repl|replicate|replication|repeat|repetition|trial|wiederholung|平行样?|重复)"
    r"(?:[ _.-]?(?:no|nr|number|#|id|号))?\.?"
)
CLASS_NAME = re.compile(
    r"(?:.*[ _.-])?(?:class(?:es|e)?|klasse|clase|kelas|labels?|category|species|type|digit|letter)"
    r"(?:[ _.-]?(?:id|no|code))?|.*(?:类别|类型|种类|分类|标签)"
)
# Names of numeric columns that give the time, with the longest unit first.
TIME_NAMES = [
    re.compile(rf"(?:{names})(?: ?[(\[（/].*)?")
    for names in (
        "year|yr|jahr|année|año|年份?|年度",
        "quarter|month|week|季度|月份?|周",
        "day|日|天",
        "hour|hr|小?时",
        "minute|time|t|period|step|时间",
    )
]


def has_unit(name: str) -> bool:
    """Whether a name ends in a unit, as ID (mm) and ID_mm do."""
    return bool(named_unit(name) or re.split("[ _]", name)[-1] in LENGTH_UNITS)


def spaced(name: str) -> str:
    """``fold``, with a space before an ending such as that of PatientID."""
    return fold(re.sub(r"(?<=[a-z])(?=I[Dd]\Z|No\Z)", " ", name))
