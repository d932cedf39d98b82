// Shows the host's notices while the page is closed. It keeps nothing, and answers no request.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

worker.addEventListener("push", (event) => {
  /** @type {{text: string, view: string}} */
  const { text, view } = event.data?.json() ?? { text: "crossdex has news", view: "" };
  event.waitUntil(worker.registration.showNotification(text, { data: view, icon: "icon.png" }));
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  const page = new URL("../ui", worker.location.href);
  page.hash = event.notification.data;
  event.waitUntil(worker.clients.openWindow(page));
});
