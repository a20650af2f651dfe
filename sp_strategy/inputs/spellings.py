"""How vendors and people spell things. Only data: a new vendor should need a word here and nothing else.

Column names are in the form that `names.normalize_name` gives, and in order of preference.
"""

COLUMNS: dict[str, str] = {
    "date": "datetime date timestamp time tradedate observationdate opentime dates unix yyyymmdd yyyymm "
    "sasdate snappedat datadate caldt dlycaldt mthcaldt 日期 交易日期 时间 日付 날짜 일자 дата",
    "counter": "bar day round row index step period t week month quarter year",
    "ticker": "ticker symbol tickers symbols tickersymbol tic permno ric tscode 股票代码",
    # These name the assets only if something must explain repeated dates, or in a list.
    "possible ticker": "stockticker holdingticker symbolisin symbolcusip instrumentsymbol stocksymbol "
    "stock asset instrument code security name",
    # These stay the same when an asset changes its ticker.
    "permanent id": "permno permaticker",
    # Numbers that are never a price or a signal.
    "identifier": "permno permco permaticker gvkey iid cusip ncusip cik sedol isin figi id secid sid conid "
    "sic siccd hsiccd sich naics gics gsector ggroup gind gsubind exchcd hexcd shrcd exchg fyear fyearq fqtr "
    "fyr founded",
    "open": "open opening openprc prcod eröffnung eröffnungskurs erster ouverture apertura abertura otwarcie "
    "开盘 开盘价 開盤價 始値 시가 откр открытие",
    "high": "high askhi prchd hoch tageshoch plushaut máximo massimo máxima najwyzszy "
    "最高 最高价 最高價 高値 고가 макс максимум",
    "low": "low bidlo prcld tief tagestief plusbas mínimo minimo mínima najnizszy "
    "最低 最低价 最低價 安値 저가 мин минимум",
    "close": "close closelast closing prc dlyprc mthprc prccd prccm schluss schlusskurs clôture cierre "
    "chiusura fechamento zamkniecie 收盘 收盘价 收盤價 終値 종가 закрытие",
    "volume": "volume vol totalvolume volumefrom dlyvol cshtrd volumen wolumen 成交量 出来高 거래량 объём",
    "tick volume": "tickvol tickvolume",
    # These are the close only where nothing else is.
    "price": "price last settle value zuletzt dernier último ultimo цена",
    "split": "splitcoefficient splitfactor splitratio split splits stocksplits",
    "dividend": "dividend dividends dividendamount divcash exdividend divamt div cashdividend distribution "
    "distributions",
    "return": "ret dlyret mthret return returns totalreturn dailyreturn monthlyreturn",
    "delisting return": "dlret delret",
    # CRSP's and Compustat's cumulative factors: adjusted close = close / divisor * multiplier.
    "price divisor": "cfacpr dlycumfacpr ajexdi ajexm",
    "price multiplier": "trfd trfm",
    # Beside these, PRC is CRSP's close and not an asset.
    "crsp": "ret retx shrout cfacpr bid ask bidlo askhi openprc vwretd sprtrn",
    "currency": "currency ccy curcd curcdd currencycode",
    # Neither a part of a bar nor an asset, so leaving one out needs no note.
    "extra": "openinterest openint oi capitalgains change changepct chg retx shrout spread vwap vw n average "
    "barcount marketcap per amount turnover 成交额 振幅 涨跌幅 涨跌额 换手率",
    # The date of a list of members, sectors, weights or holdings.
    "snapshot date": "asofdate asof date reportdate snapshotdate rebalancedate effectivedate datetime "
    "timestamp datadate caldt",
    "start": "start startdate from fromdate begin begindate first firstdate firstday mbrstartdt validfrom "
    "dateadded datefirstadded added addeddate adddate entry entrydate joined since indate datein optin",
    "end": "end enddate ending to todate thru through until last lastdate lastday mbrenddt validto "
    "dateremoved removed removeddate removedate exit exitdate left outdate dateout optout",
    "member list": "tickers symbols members constituents components universe stocks assets",
    "member flag": "eligible member ismember inindex inuniverse included active weight",
    "member change": "add adds additions addedticker addedtickers remove removals deletions removedticker "
    "removedtickers added removed",
    "group": "group sector gicssector sectorname assetclass class gsector industry category",
    "weight": "weight weights target targets targetweight allocation",
    "cash": "cash",
    "shares": "shares quantity qty sharesheld numberofshares noofshares sharecount sharesowned unitsheld "
    "quantityheld currentquantity units position pos size holding holdings contracts amount",
    "account": "account accountnumber accountid accountname accountno acct clientaccountid portfolio",
    "side": "side longshort positionside direction",
    # A list of trades has one of these, and a list of positions has none.
    "trade": "transcode transactiontype transactiondate activitydate settledate settlementdate rundate "
    "buysell orderid tradeid",
    "action": "action type side transaction activity accounttype",
    "asset class": "assetclass securitytype assettype assetcategory",
}
SINGLE_LETTER_FIELDS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
"""Polygon's and Alpaca's column names."""
TICKERS_LIKE_FIELDS = ("open", "low", "vol", "prc", "last")
"""Names of bar fields that are also tickers or factors."""
SIGNED_PRICES = ("prc", "dlyprc", "mthprc", "openprc", "askhi", "bidlo")
"""CRSP's columns, in which a minus marks a quote and not a trade, and zero is a missing price."""
CRSP_CLOSES = ("prc", "dlyprc", "mthprc")
MISSING_VOLUME = -1
"""Interactive Brokers' volume for a series of quotes."""
MISSING_CODES = (-99.99, -999, -999.99, -9999)
"""As in Kenneth French's files."""
BLANKS: tuple[str, ...] = (
    *("", ".", "-", "--", "\u2013", "\u2014", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None", "ND"),
    *("n.a.", "#N/A N/A", "#N/A Field Not Applicable", "#N/A Invalid Security", "#N/A Requesting Data..."),
)
CURRENCY_PATTERN = r"[A-Z]{0,2}[$€£¥₹₩]|USD|EUR|GBP|CHF|JPY"
MINOR_CURRENCIES = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS", "USX": "USD"}
"""Codes for a hundredth of a currency, with that currency."""
PERCENT_RATE_PATTERN = (
    r".*(%|percent|pct).*|d?tb\d+\w*|d?gs\d+(mo)?|dff|effr|fedfunds|sofr\w*|sonia|estr|\^?irx|rf|\d+ ?(mo|yr)"
)
"""Names, in lower case, of rates that are published in per cent."""
VOTES = {
    "up": "up buy long true yes y bull bullish rise higher positive strongbuy",
    "down": "down sell short false no n bear bearish fall lower negative strongsell",
    "flat": "flat neutral cash out exit sideways",
    "absent": "hold unchanged abstain tie",
}
CELL_WORDS: dict[str, str] = {
    "open end": "present current now today ongoing active nat",
    "member": "1 true yes y x",
    "non-member": "0 false no n",
    "member change": "add added addition remove removed removal delete deleted deletion drop dropped in out "
    "join joined leave left",
    "long": "long l buy",
    "short": "short s sell",
    "summary": "summary",
    "cash class": "cashandorderivatives moneymarket cashandmoneymarket",
}
"""Words in cells, normalized as column names are."""
CASH_ROW_PATTERN = (
    r"(?i)^(?!.{60}).*\b(cash|sweep|money market|pending activity|(us|u\.s\.) dollars?)\b|\*\*$"
)
"""Short text that marks a holdings row as cash."""
TRADE_PATTERN = r"\b(buy|bought|bot|sell|sold|sld|bto|stc|sto)\b"
"""Text, in lower case, that marks a row as a trade."""
LOT_COLUMN_PATTERN = r"lot|acqui|purchase|bought|open|trade|entry|expir|matur|dividend|earnings|accrual"
"""Parts of the names of columns that describe a lot or a security, and not the date of a snapshot."""
TAX_TERM_PATTERN = r"term|period|gain|tax"
"""Parts of the names of columns in which "short" is a holding period, and not a side."""
MONTHS = "january february march april may june july august september october november december"
ZONE_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CET": 1, "CEST": 2, "JST": 9}
