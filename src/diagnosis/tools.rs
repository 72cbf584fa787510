//! The tools of the requests: evidence that they change, and their fixes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::causes::Fix;
use super::changing_text::{ChangingText, Note, Sighting, text_key};
use super::evidence::AllEvidence;
use super::example::{Example, RequestId};
use super::log::{Request, Stream};

/// The hash of a tool's JSON as it is spelled.
pub type ToolId = u64;

/// Tools by the numbers of their names.
pub type Catalogue = BTreeMap<usize, ToolId>;

const DESCRIPTION: &str = "/function/description";

struct Tool {
    value: Value,
    /// Names are numbered in the order in which they first appear.
    name: usize,
    /// This is the first tool that was the same but for the order of its keys.
    first_spelling: ToolId,
}

#[derive(Default)]
pub struct Tools {
    all: HashMap<ToolId, Tool>,
    names: Vec<String>,
    numbers_of_names: HashMap<String, usize>,
    first_spellings: HashMap<u64, ToolId>,
    /// A tool whose description has changing text has the tool without that here.
    steadied: HashMap<ToolId, (ToolId, Vec<Note>)>,
}

fn tools_in(fields: &Map<String, Value>) -> &[Value] {
    fields.get("tools").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Also gives the length of all the tools' JSON.
pub fn tool_ids(fields: &Map<String, Value>) -> (Arc<[ToolId]>, u64) {
    let texts: Vec<String> = tools_in(fields).iter().map(Value::to_string).collect();
    let ids = texts.iter().map(|text| xxh3_64(text.as_bytes())).collect();
    (ids, texts.iter().map(|text| text.len() as u64).sum())
}

impl Tools {
    pub fn of(streams: &[Stream]) -> Self {
        let mut tools = Self::default();
        for request in streams.iter().flat_map(|stream| &stream.requests) {
            for (&id, value) in request.tools.iter().zip(tools_in(&request.fields)) {
                tools.add(id, value);
            }
        }
        tools
    }

    fn add(&mut self, id: ToolId, value: &Value) {
        if self.all.contains_key(&id) {
            return;
        }
        let pointers = ["/function/name", "/function/custom/name", "/custom/name", "/name"];
        let name = pointers.into_iter().find_map(|pointer| value.pointer(pointer)?.as_str());
        // A vendor's built-in tool has no name.
        let name = name.map_or_else(|| value.to_string(), str::to_owned);
        let name_number = *self.numbers_of_names.entry(name.clone()).or_insert_with(|| {
            self.names.push(name);
            self.names.len() - 1
        });
        let mut sorted = value.clone();
        sorted.sort_all_objects();
        let meaning = xxh3_64(sorted.to_string().as_bytes());
        let first_spelling = *self.first_spellings.entry(meaning).or_insert(id);
        self.all.insert(id, Tool { value: value.clone(), name: name_number, first_spelling });
    }

    pub fn value(&self, id: ToolId) -> &Value {
        &self.all[&id].value
    }

    /// The scope of a description is the number of its tool's name.
    pub fn description(&self, id: ToolId, shared_bytes_after: u64) -> Option<Sighting<'_>> {
        let Tool { value, name, .. } = &self.all[&id];
        let text = value.pointer(DESCRIPTION)?.as_str()?.into();
        Some(Sighting { scope: *name as u64, text, shared_bytes_after })
    }

    pub fn name(&self, scope: u64) -> &str {
        &self.names[scope as usize]
    }

    /// Adds each tool as it is without its changing text.
    pub fn steady(&mut self, streams: &[Stream], changing: &ChangingText) {
        let mut seen = HashSet::new();
        let requests = streams.iter().flat_map(|stream| &stream.requests);
        for &id in requests.flat_map(|request| request.tools.iter()).filter(|&&id| seen.insert(id))
        {
            let description = self.description(id, 0);
            if let Some(steadied) =
                description.and_then(|own| changing.steadied(own.scope, &own.text))
            {
                let mut value = self.value(id).clone();
                value["function"]["description"] = steadied.text.trim_end().into();
                let new_id = xxh3_64(value.to_string().as_bytes());
                self.add(new_id, &value);
                self.steadied.insert(id, (new_id, steadied.notes.clone()));
            }
        }
    }

    fn without_changing_text(&self, id: ToolId) -> ToolId {
        self.steadied.get(&id).map_or(id, |(steadied, _)| *steadied)
    }

    fn by_name(&self, ids: &[ToolId]) -> Catalogue {
        ids.iter().map(|&id| (self.all[&id].name, self.without_changing_text(id))).collect()
    }

    /// Compares each request's tools with those of the request that it should have extended, or else
    /// with those of the first request that had tools of the same names.
    pub fn add_evidence(&self, streams: &[Stream], all: &mut AllEvidence) {
        let mut first_lists: HashMap<Vec<usize>, &[ToolId]> = HashMap::new();
        let mut seen_lists: HashSet<&[ToolId]> = HashSet::new();
        for stream in streams {
            for (index, request) in stream.requests.iter().enumerate() {
                let later = &request.tools[..];
                let id = stream.request_id(index);
                let extended = stream.extended_by(index);
                let (earlier, lost_bytes) = match extended {
                    Some(own) => (&own.tools[..], own.bytes.tools + own.bytes.dialogue),
                    None if seen_lists.insert(later) => {
                        let names = self.by_name(later).into_keys().collect();
                        (*first_lists.entry(names).or_insert(later), request.bytes.tools)
                    }
                    None => continue,
                };
                if earlier == later {
                    continue;
                }
                let catalogues = [earlier, later].map(|ids| self.by_name(ids));
                self.compare_spelling([earlier, later], &catalogues, lost_bytes, id, all);
                if extended.is_some() {
                    self.compare_sets(catalogues, lost_bytes, id, all);
                }
            }
        }
    }

    fn compare_spelling(
        &self,
        lists: [&[ToolId]; 2],
        [old, new]: &[Catalogue; 2],
        lost_bytes: u64,
        request: RequestId,
        all: &mut AllEvidence,
    ) {
        let is_respelled =
            |&(one, other): &(ToolId, ToolId)| one != other && self.are_alike(one, other);
        let mut pairs = old.iter().filter_map(|(name, &id)| Some((id, *new.get(name)?)));
        if let Some((one, other)) = pairs.find(is_respelled) {
            all.add(Fix::ToolKeys, lost_bytes, || self.contrast(one, other, request));
        }

        let common_names = |ids: &[ToolId]| -> Vec<usize> {
            let names = ids.iter().map(|id| self.all[id].name);
            names.filter(|name| old.contains_key(name) && new.contains_key(name)).collect()
        };
        let [old_order, new_order] = lists.map(common_names);
        if old_order != new_order {
            all.add(Fix::ToolOrder, lost_bytes, || {
                self.contrast_lists(old_order, new_order, request)
            });
        }
    }

    /// Looks for a tool that was added, removed or defined anew.
    fn compare_sets(
        &self,
        [old, new]: [Catalogue; 2],
        lost_bytes: u64,
        request: RequestId,
        all: &mut AllEvidence,
    ) {
        let mut pairs = old.values().zip(new.values());
        if !old.keys().eq(new.keys()) {
            all.add(Fix::ToolSet, lost_bytes, || {
                self.contrast_lists(old.into_keys(), new.into_keys(), request)
            });
        } else if let Some((one, other)) =
            pairs.find(|(one, other)| !self.are_alike(**one, **other))
        {
            all.add(Fix::ToolSet, lost_bytes, || self.contrast(*one, *other, request));
        }
    }

    /// Whether the tools are the same, in whatever order their keys are.
    fn are_alike(&self, one: ToolId, other: ToolId) -> bool {
        self.all[&one].first_spelling == self.all[&other].first_spelling
    }

    fn contrast(&self, one: ToolId, other: ToolId, request: RequestId) -> (String, Example) {
        let [earlier, later] = [one, other].map(|id| self.value(id).to_string());
        let place = format!("the tool {}", self.names[self.all[&one].name]);
        (place, Example::new(&earlier, &later, request))
    }

    fn contrast_lists<Names: IntoIterator<Item = usize>>(
        &self,
        old: Names,
        new: Names,
        request: RequestId,
    ) -> (String, Example) {
        let list = |names: Names| {
            Vec::from_iter(names.into_iter().map(|name| self.names[name].as_str())).join(", ")
        };
        ("the list of tools".to_owned(), Example::new(&list(old), &list(new), request))
    }

    /// All the tools of the first request and of those that go on from it, each as it first was. It is
    /// None if they all have the same. No other conversation's are added, as its user may have more rights.
    pub fn catalogue(&self, requests: &[Request]) -> Option<Catalogue> {
        let mut catalogue = self.by_name(&requests[0].tools);
        let mut has_changed = false;
        for request in requests[1..].iter().take_while(|request| !request.step.starts_afresh()) {
            let own = self.by_name(&request.tools);
            has_changed |= !own.keys().eq(catalogue.keys());
            for (name, id) in own {
                has_changed |= !self.are_alike(*catalogue.entry(name).or_insert(id), id);
            }
        }
        if has_changed { Some(catalogue) } else { None }
    }

    /// A request's tools with the fixes made. What is taken out goes to `notes`.
    pub fn fixed(
        &self,
        ids: &[ToolId],
        catalogue: Option<&Catalogue>,
        fixes: &[Fix],
        notes: &mut Vec<Note>,
    ) -> Vec<ToolId> {
        let mut ids = ids.to_vec();
        for id in &mut ids {
            if fixes.contains(&Fix::ToolText)
                && let Some((steadied, own_notes)) = self.steadied.get(id)
            {
                *id = *steadied;
                notes.extend_from_slice(own_notes);
            }
        }
        if fixes.contains(&Fix::ToolOrder) {
            ids.sort_by_key(|id| self.all[id].name);
        }
        if let Some(catalogue) = catalogue {
            for (name, id) in self.by_name(&ids) {
                if !self.are_alike(id, catalogue[&name]) {
                    let topic = text_key(Fix::ToolSet as u64, &self.names[name]);
                    notes.push(Note {
                        topic,
                        text: self.value(id).to_string().into(),
                        is_lasting: false,
                    });
                }
            }
            ids = catalogue.values().copied().collect();
        }
        if fixes.contains(&Fix::ToolKeys) {
            for id in &mut ids {
                *id = self.all[id].first_spelling;
            }
        }
        ids
    }
}
