// Telling the user: by Web Push where the browser has that, and else from an open tab.

import { announce, part } from "./dom.js";
import { attempt } from "./forms.js";
import { Refusal, post } from "./host.js";

/** `tab` or `push`, once the user has asked. */
const WISH = "crossdex-notices";
const button = part("notify", HTMLElement);

function showWish() {
  button.hidden = !window.Notification;
  button.textContent = localStorage.getItem(WISH) && window.Notification?.permission === "granted" ? "Stop notices" : "Notify me";
}

/** @returns {Promise<PushManager>} Once its worker is running. */
async function pushManager() {
  const registration = await navigator.serviceWorker.register("ui/worker.js");
  while (!registration.active) await new Promise((resolve) => setTimeout(resolve, 50));
  return registration.pushManager;
}

/** @param {PushSubscription} subscription @returns {object} */
function forTheHost(subscription) {
  const { endpoint, keys } = subscription.toJSON();
  return { endpoint, ...keys };
}

async function subscribe() {
  const manager = await pushManager();
  const { key } = await post("ui/push/key", {});
  const wanted = { userVisibleOnly: true, applicationServerKey: key };
  // One for another store's key is in the way.
  const subscription = await manager.subscribe(wanted).catch(async () => {
    await (await manager.getSubscription())?.unsubscribe();
    return manager.subscribe(wanted);
  });
  await post("ui/push/subscribe", forTheHost(subscription));
}

/** A subscription ends with the key that asked for it, and a browser may replace it. */
export async function renewNotices() {
  if (localStorage.getItem(WISH) === "push") await subscribe().catch(() => {});
}

export async function stopNotices() {
  const subscription = localStorage.getItem(WISH) === "push" && (await (await pushManager()).getSubscription());
  localStorage.removeItem(WISH);
  showWish();
  if (subscription) await Promise.all([post("ui/push/unsubscribe", forTheHost(subscription)), subscription.unsubscribe()]);
}

async function startNotices() {
  if ((await Notification.requestPermission()) !== "granted") throw new Refusal(403, "The browser does not allow this page to notify you.");
  const isPushed = await subscribe().then(() => true, () => false);
  localStorage.setItem(WISH, isPushed ? "push" : "tab");
  showWish();
  announce("notes", isPushed ? "You are told of approvals and ended jobs, also with the page closed." : "Push did not work here, so you are told only while a tab is open.");
}

/** @param {HTMLElement} need One of the list's. */
export function tell({ id, textContent, classList, dataset: { view = "" } }) {
  const wish = localStorage.getItem(WISH);
  const isInSight = document.hasFocus() && location.hash.startsWith(view);
  const isTold = wish === "push" && classList.contains("pushed");
  if (!wish || isInSight || isTold || window.Notification?.permission !== "granted") return;
  // With one tag, all tabs together show one. A phone shows none of a page's own.
  try {
    new Notification(textContent ?? "", { tag: id }).addEventListener("click", () => {
      location.hash = view;
      focus();
    });
  } catch {
    return;
  }
}

showWish();
button.addEventListener("click", () => attempt(button, button.textContent === "Notify me" ? startNotices : stopNotices));
