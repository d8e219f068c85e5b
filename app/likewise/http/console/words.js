// The service's messages name the API's options. Here they get the words of the controls that set those.

const READING = "under “How the file is read”";
const WORDS = [
  [/([Ss])et `encoding`, for example to [\w -]+/, (_, s) => `${s === "S" ? "C" : "c"}hoose its Encoding ${READING}`],
  [/Set `sheet` to one of/, `Choose the Sheet ${READING}`],
  [/set `quote` to none/, `set Quotes to “None” ${READING}`],
  [/`header` has/, "“Column names” has"],
  [/, name it so, or set Content-Type to [^ ]+\./, ", give its name that ending."],
  [/Set `raw` if the file goes to a program, or ask for xlsx/, "Download it as xlsx"],
  [/call refresh\?force=true to take it as it is/, "choose “Take it as it is” under Manage"],
  [/Put it back, or change the definition/, "Put it back, or tick other columns under Definition"],
  [/Name its unique column or columns as `key`/, "Tick its unique column or columns under Key"],
  [/(choose another|Name a) `key`/, "tick another Key"],
  [/Without `key`/, "Without a Key"],
  [/([Uu])se `sync: poll`/, (_, u) => `${u === "U" ? "S" : "s"}et “Follow changes” to “Read the table every minute”`],
  [/List them in `include`/, "Tick them under Return"],
  [/`map` cannot be applied: the input/, "The file"],
  [/`map` sends/, "You have matched"],
  [/`map` would/, "That would"],
  [/ (GET|PUT) [/…][^.]*\./g, ""],
];

export const inPageWords = (message) => WORDS.reduce((text, [own, shown]) => text.replace(own, shown), message);
