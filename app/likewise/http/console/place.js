// Where one is. It is all in the address, so a reload, the back button and a colleague's browser lead to the same place.

import { useEffect, useState } from "./vendor/hooks.js";

export function place() {
  const [path, query] = location.hash.split(/\?(.*)/);
  const parts = path.split("/").slice(1).map((part) => new URLSearchParams(`part=${part}`).get("part"));
  return { parts, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(parts, params = {}) {
  const query = `${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;
  return `#/${parts.map(encodeURIComponent).join("/")}${query && "?"}${query}`;
}

export const go = (parts, params) => (location.hash = link(parts, params));

// The address of this page with some other parameters.
export const linkWith = (changes) => link(place().parts, { ...place().params, ...changes });

// Moves there without adding a step for the back button.
export function setParams(changes) {
  history.replaceState(null, "", linkWith(changes));
  dispatchEvent(new Event("hashchange"));
}

export function usePlace() {
  const [, setHash] = useState();
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return place();
}
