// Sends a file of any size. fetch() cannot tell how far it has got.
import { credentials, refusal } from "./api.js";

/**
 * @param {string} path
 * @param {Blob} file
 * @param {(percent: number) => void} onProgress
 * @returns {Promise<any>}
 */
export function upload(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.setRequestHeader("Authorization", credentials().Authorization);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = (event) => onProgress(Math.floor((100 * event.loaded) / (event.total || 1)));
    request.onloadend = () =>
      request.status >= 200 && request.status < 300
        ? resolve(JSON.parse(request.responseText))
        : reject(refusal(request.status, request.responseText));
    request.send(file);
  });
}
